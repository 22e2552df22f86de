from datetime import datetime

from ...subscription import lifecycle, payment
from ...subscription.records import Event
from ..account import Account, CycleState, KeptPayment
from ..arguments import Instant, Ordinal, Reference
from ..definition import Details, command
from ..refusals import RefusalError, accepted
from ..shifts import Shift, basis_of

_record = tuple.__new__


@command(needs_subscription=False, reads_contents=False, takes_money=True)
def record_payment_success(
    account: Account,
    now: datetime,
    cycle_number: Ordinal,
    paid_at: Instant,
    recorded_at: Instant | None = None,
    payment_ref: Reference | None = None,
) -> Details:
    """Mark a cycle paid, and move the next date on by the cadence and the whole days late.

    recorded_at is this command's name for now. The same payment_ref in any cycle, or with none the same cycle
    and paid_at, is a replay. A payment that can't be applied is kept in unapplied_payments, and its refusal says
    "kept": true.
    """
    state = account.cycles.get(cycle_number)
    earlier = account.payments.get(payment_ref) if payment_ref else None
    if earlier is None and (account.erased or not payment_ref):
        earlier = _same(account, cycle_number, paid_at)
    if isinstance(earlier, CycleState):
        return {"replayed": True, **_shift_details(earlier)}
    if earlier is not None and not _resolved_by_repair(account, earlier, cycle_number, now):
        raise _kept(earlier, replayed=True)
    if state is None or state is not account.open_cycle:
        raise _kept(_keep(account, state, cycle_number, payment_ref, paid_at, now), replayed=False)

    before, cycle, lateness = account.subscription, state.cycle, state.policy.forgiven
    after, paid, events = accepted(payment.record_payment_success(before, cycle, paid_at, now, lateness=lateness))
    days, clamped = events[1].payload["shifted_by_days"], after.next_cycle_at == before.next_cycle_at
    state.update(paid)
    state.payment_ref, state.shifted_by_days, state.clamped, state.extra_try_at = payment_ref, days, clamped, None
    if payment_ref:
        account.payments[payment_ref] = state
    account.subscription = after
    account.open_cycle = account.request = None
    account.paid_cycle_count += 1
    account.shift_count += 1
    snapshot = cycle.template_snapshot
    shift = (
        account.id, account.shift_count, "payment", "payment", before.next_cycle_at, after.next_cycle_at, now,
        account.journal.actor, None, snapshot.cadence_days, basis_of(snapshot, before, lateness),
        cycle_number, cycle.scheduled_at, paid_at, days, clamped,
    )  # fmt: skip
    account.journal.shifts.append(_record(Shift, shift))
    account.emit(events)
    if account.paused_by == "dunning":
        account.accept(accepted(lifecycle.resume_subscription(after, now)))
        account.paused_by = None
    return _shift_details(state)


def _shift_details(state: CycleState) -> Details:
    return {
        "cycle_number": state.cycle.cycle_number,
        "shifted_by_days": state.shifted_by_days,
        "clamped": state.clamped,
    }


def _same(account: Account, cycle_number: int, paid_at: datetime) -> CycleState | KeptPayment | None:
    """The payment on record for this cycle and instant: all there is to go by without references."""
    state = account.cycles.get(cycle_number)
    if state is not None and state.cycle.paid_at == paid_at:
        return state
    return account.payments.get((cycle_number, paid_at))


def _resolved_by_repair(account: Account, kept: KeptPayment, cycle_number: int, now: datetime) -> bool:
    """A payment that was kept only because its subscription was damaged can be sent again after the repair."""
    state = account.open_cycle
    if kept.code != "unreadable_subscription" or kept.resolved_at is not None or state is None:
        return False
    if not kept.cycle_number == cycle_number == state.cycle.cycle_number:
        return False
    account.remember(kept._replace(resolved_at=now, note="applied after the subscription was repaired"))
    return True


def _keep(
    account: Account,
    state: CycleState | None,
    cycle_number: int,
    ref: str | None,
    paid_at: datetime,
    now: datetime,
) -> KeptPayment:
    code = "terminal_cycle" if state else "unknown_cycle" if account.exists else "unknown_subscription"
    if account.damage:
        code = "unreadable_subscription"
    unpaid = state.cycle.status != "paid" if state else bool(account.damage)
    kept = KeptPayment(max(account.kept, default=0) + 1, cycle_number, ref, paid_at, now, code, unpaid)
    account.remember(kept)
    if account.request is not None and account.request.cycle_number == cycle_number:
        account.request = None
    payload = {"payment_id": kept.id, "payment_ref": ref, "paid_at": paid_at, "code": code}
    account.emit_as(Event("subscription.payment_unapplied", account.id, cycle_number, "", now, payload), f"p{kept.id}")
    return kept


def _kept(kept: KeptPayment, replayed: bool) -> RefusalError:
    return RefusalError(kept.code, kept=True, payment_id=kept.id, replayed=replayed)
