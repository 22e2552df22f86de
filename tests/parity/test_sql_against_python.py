"""The same history gives the same results, state and events in Python, in SQL one by one, and in SQL in batches."""

from itertools import groupby
from random import Random

import pytest
from hypothesis import given, settings

from openlup.client.commands import EVENT_TYPES
from openlup.subscription.codec import to_json
from tests.parity.histories import COMMANDS, HISTORIES, POLICIES, as_json, play
from tests.shop import REQUESTED, ok

INVARIANTS = """
    select 'two open cycles' as broken from openlup.cycles where status not in ('paid', 'skipped', 'cancelled')
    group by subscription_id having count(*) > 1
    union all
    select 'two unanswered attempts'
    from openlup.events request join openlup.cycles c using (subscription_id, cycle_number)
    where event_type = 'subscription.payment_requested' and c.status not in ('paid', 'skipped', 'cancelled')
      and not exists (
        select from openlup.events answer
        where (answer.subscription_id, answer.cycle_number, answer.event_type, answer.payload -> 'attempt')
            = (c.subscription_id, c.cycle_number, 'subscription.payment_failed', request.payload -> 'attempt'))
    group by subscription_id having count(*) > 1
    union all
    select 'a broken chain' from (
        select *, lag(next_cycle_at) over (partition by subscription_id order by shift_number) as before
        from openlup.schedule_shifts) chain
    where previous_next_cycle_at <> before
    union all
    select 'a date with no audit row' from openlup.subscriptions s
    where next_cycle_at <> coalesce((
        select next_cycle_at from openlup.schedule_shifts where subscription_id = s.subscription_id
        order by shift_number desc limit 1), first_cycle_at)
    union all
    select 'an earlier date' from openlup.schedule_shifts
    where next_cycle_at < previous_next_cycle_at and cause not in ('slide', 'undo_skip', 'order_now')
    union all
    select 'a repeated key' from openlup.events group by idempotency_key having count(*) > 1
"""

SUBSCRIPTION = "client_ref status template template_version next_cycle_at payment_method_ref timezone updated_at anchor"
ACCOUNT = "pricing_snapshot paused_by ended_at end_reason last_cycle_number paid_cycle_count due_at attention"
CYCLE = "status scheduled_at paid_at template_snapshot pricing_snapshot payment_method_ref retry_attempt next_retry_at"
ATTEMPTS = "attempt failed_attempt last_failed_at declined_method_ref extra_try_at payment_ref shifted_by_days"
SHIFT = "shift_number cause previous_next_cycle_at next_cycle_at occurred_at actor reason basis shifted_by_days clamped"
EVENT = "event_type cycle_number occurred_at payload"
KEPT = "id cycle_number payment_ref paid_at code blocks_renewal resolved_at note"


def of_record(record, names):
    return [to_json(getattr(record, name)) for name in names.split()]


def of_row(row, names):
    return [row[name] for name in names.split()]


def python_state(book, id):
    account, journal = book.account(id), book.journal
    rest = [account.arrangements or None, account.request and account.request.key]
    return {
        "subscription": [of_record(account.subscription, SUBSCRIPTION) + of_record(account, ACCOUNT) + rest]
        if account.exists
        else [],
        "cycles": [of_record(state.cycle, CYCLE) + of_record(state, ATTEMPTS) for state in account.cycles.values()],
        "events": [[*of_record(event, EVENT), key] for event, key in journal.events if event.subscription_id == id],
        "shifts": [of_record(shift, SHIFT) for shift in journal.shifts if shift.subscription_id == id],
        "kept": [of_record(payment, KEPT) for payment in account.kept.values()],
    }


def sql_state(shop, id):
    rows = shop.rows("select * from openlup.subscriptions where subscription_id = %s", id)
    return {
        "subscription": [of_row(row, f"{SUBSCRIPTION} {ACCOUNT} arrangements request_key") for row in rows],
        "cycles": [of_row(row, f"{CYCLE} {ATTEMPTS}") for row in shop.cycles(id)],
        "events": [of_row(row, f"{EVENT} idempotency_key") for row in shop.events(id=id)],
        "shifts": [of_row(row, SHIFT) for row in shop.shifts(id)],
        "kept": [of_row(row, KEPT) for row in shop.kept(id)],
    }


def replay(shop, steps, batched):
    for kind, group in groupby(steps, lambda step: step[0]):
        run = list(group)
        if kind == "command" and batched:
            assert shop.apply([command for _, command, _ in run]) == [result for _, _, result in run]
            continue
        for _, given_input, result in run:
            if kind == "command":
                arguments = dict(given_input)
                assert shop.call(arguments.pop("command"), **arguments) == result
            elif kind == "run_due":
                assert shop.call("run_due", now=given_input) == result | {"set_aside": 0, "more": False}
            else:
                # No instant is selected, since psycopg reads them only in the ISO style.
                query = "select event_id, lease_token, idempotency_key from openlup.claim_events(%s)"
                claimed = shop.rows(query, [REQUESTED])
                assert sorted(event["idempotency_key"] for event in claimed) == result
                if claimed:
                    shop.settle(claimed)
            assert shop.rows(INVARIANTS) == []


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("locale", ["reset all", "set datestyle = 'SQL, DMY'; set timezone = 'Asia/Kolkata'"])
def test_sql_does_what_python_does(shop, batched, locale):
    for name, policy in POLICIES.items():
        ok(shop.call("save_policy", name=name, settings=policy))

    @settings(max_examples=100 if batched else 40)
    @given(HISTORIES)
    def check(history):
        book, steps = history
        with shop.db.transaction(force_rollback=True):
            shop.db.execute(locale)
            replay(shop, steps, batched)
            shop.db.execute("reset all")
            for id in "ab":
                assert as_json(sql_state(shop, id)) == as_json(python_state(book, id))
                if book.account(id).exists:
                    story = shop.rows("select * from openlup.explain_schedule(%s)", id)
                    assert len(story) == book.account(id).shift_count + 1
            assert shop.rows(INVARIANTS) == shop.rows("select * from openlup.verify_schedules()") == []

    check()


def test_the_histories_reach_every_command_and_every_type_of_event():
    histories = [play(Random(seed), 40) for seed in range(100)]
    done = [given for _, steps in histories for kind, given, result in steps if kind == "command" and result["ok"]]
    assert {command["command"] for command in done} == set(COMMANDS)
    assert {event.event_type for book, _ in histories for event, _ in book.journal.events} == set(EVENT_TYPES)
