"""Rows to accounts. Each row is a list of text, in the order that `sql/functions/30_load.sql` selects it."""

from collections.abc import Callable
from datetime import datetime
from functools import cache, lru_cache
from typing import Any

from ..commands.account import Account, ChargeRequest, CycleState, KeptPayment, Receipt
from ..commands.arguments import read_cadence
from ..commands.book import DAMAGE, Book, describe
from ..commands.charging import cycle_key
from ..commands.limits import CADENCE
from ..commands.policy import Policy, read_policy
from ..commands.templates import read_template
from ..subscription.codec import InvalidValueError, reader
from ..subscription.json_text import Verbatim, loads
from ..subscription.lifecycle import STATUS_TRANSITIONS
from ..subscription.records import TERMINAL_CYCLE_STATUSES, Cycle, Subscription, Template

Rows = list[list[Any]]

_instant = datetime.fromisoformat
_record = tuple.__new__


@lru_cache(maxsize=256)
def cadence_only(text: str | None) -> Template:
    if text is not None and text.startswith("{"):
        return Template("", "", (), cadence=read_cadence(loads(text)))
    if text is None or not text.isdigit() or not 1 <= int(text) <= CADENCE["day"]:
        raise ValueError("template has no valid cadence")
    return Template("", "", (), int(text))


def _template(text: str) -> Template:
    try:
        return read_template(loads(text))
    except InvalidValueError as error:
        raise error.within("template") from None


def _snapshot(text: str) -> Template:
    # One-time lines can take a cycle past the limits of a template, so only the shape is checked.
    return reader(Template)(loads(text))  # type: ignore[no-any-return]


@lru_cache(maxsize=256)
def _policy(text: str) -> Policy:
    return read_policy(loads(text))


def load_book(
    known_damage: dict[str, str],
    actor: str,
    contents: bool,
    subscriptions: Rows,
    cycles: Rows,
    kept: Rows,
    receipts: Rows,
    policies: Rows,
) -> Book:
    """A row that can't be read marks its own subscription as damaged, and no other."""
    saved: dict[str, Policy] = {}
    for name, settings in policies:
        try:
            saved[name] = _policy(settings)
        except DAMAGE:
            continue  # Each subscription that uses it is reported below.
    book = Book(actor, saved)
    # Many rows of a batch may hold the same template, so each distinct text is parsed once.
    templates, snapshots = (cache(_template), cache(_snapshot)) if contents else (cadence_only, cadence_only)
    accounts, journal, damaged = book.accounts, book.journal, dict(known_damage)
    for row in subscriptions:
        accounts[row[0]] = Account(row[0], journal)
    for load, rows, parsed in ((_load_cycle, cycles, snapshots), (_load_subscription, subscriptions, templates)):
        for row in rows:
            # A subscription made since the lock was taken can show cycles, but is not this call's to change.
            if account := accounts.get(row[0]):
                try:
                    load(account, row, parsed)
                except DAMAGE as error:
                    damaged.setdefault(row[0], describe(error))
    for sid, detail in damaged.items():
        book.mark_damaged(sid, detail)
    for sid, number, cycle, ref, paid_at, recorded_at, code, blocks, resolved_at, note in kept:
        instants, resolved = (_instant(paid_at), _instant(recorded_at)), resolved_at and _instant(resolved_at)
        book.account(sid).remember(
            KeptPayment(int(number), int(cycle), ref, *instants, code, blocks == "true", resolved, note)
        )
    for sid, key, arguments, result in receipts:
        book.receipts[sid, key] = Receipt(arguments, result and loads(result))
    return book


def _load_cycle(account: Account, row: list[Any], snapshots: Callable[[str], Template]) -> None:
    (
        sid, place, number, status, scheduled_at, paid_at, version, snapshot, pricing, method, rung, retry_at, reason,
        policy, attempt, failed_attempt, manual, failed_at, declined, extra_try_at, payment_ref, shifted, clamped,
    ) = row  # fmt: skip
    number = int(number)
    fields = (
        sid, number, status, _instant(scheduled_at), paid_at and _instant(paid_at), int(version), snapshots(snapshot),
        pricing and Verbatim(pricing), method, int(rung), retry_at and _instant(retry_at), reason,
        cycle_key(sid, number),
    )  # fmt: skip
    state = account.cycles[number] = CycleState(_record(Cycle, fields), place)
    state.attempt = int(attempt)
    if policy:
        state.policy = _policy(policy)
    if failed_at or extra_try_at or manual == "true":
        state.failed_attempt, state.attempt_is_manual = int(failed_attempt), manual == "true"
        state.last_failed_at, state.declined_method_ref = failed_at and _instant(failed_at), declined
        state.extra_try_at = extra_try_at and _instant(extra_try_at)
    if paid_at:
        state.payment_ref, state.shifted_by_days, state.clamped = payment_ref, int(shifted), clamped == "true"
        if payment_ref:
            account.payments[payment_ref] = state


def _load_subscription(account: Account, row: list[Any], templates: Callable[[str], Template]) -> None:
    (
        sid, place, client, status, template, version, date, method, kind, timezone, created_at, updated_at, anchor,
        pricing, policy, paused_by, ended_at, end_reason, last_cycle, paid_cycles, open_cycle, arrangements,
        request_cycle, request_key, answer_by, claimed, delivery, attention, shifts, events, origin, erased_at,
    ) = row  # fmt: skip
    if status not in STATUS_TRANSITIONS:
        raise ValueError(f"status {status!r} is unknown")
    account.spelled = templates(template), template
    template, pricing = account.spelled[0], pricing and Verbatim(pricing)
    fields = (
        sid, client, status, template, int(version), _instant(date), method, kind, timezone,
        _instant(created_at), _instant(updated_at), anchor and _instant(anchor),
    )  # fmt: skip
    account.subscription = _record(Subscription, fields)
    account.exists, account.stored = True, (place, template, pricing, delivery)
    account.pricing_snapshot, account.origin_digest = pricing, origin
    account.last_cycle_number, account.paid_cycle_count = int(last_cycle), int(paid_cycles)
    account.shift_count, account.event_count = int(shifts), int(events)
    if status != "active":
        account.paused_by, account.end_reason = paused_by, end_reason
        account.ended_at = ended_at and _instant(ended_at)
    if erased_at:
        account.erased = True
    if policy:
        if policy not in account.journal.policies:
            raise ValueError(f"policy {policy!r} is missing or invalid")
        account.policy_name = policy
    if open_cycle:
        state = account.open_cycle = account.cycles.get(int(open_cycle))
        if state is None or state.cycle.status in TERMINAL_CYCLE_STATUSES:
            raise ValueError(f"cycle {open_cycle} should be open")
    if request_key:
        request = int(request_cycle), request_key, _instant(answer_by), claimed == "true"
        account.request = _record(ChargeRequest, (*request, attention == "unanswered_attempt"))
    if arrangements:
        account.arrangements = loads(arrangements)
