"""The shift, the clamp and the ladder, spelled a second time in SQL, so that parity is not Python against itself."""

from datetime import UTC, datetime, timedelta

from hypothesis import given, settings
from hypothesis import strategies as st

from openlup import subscription as kernel
from tests.kernel.records import cycle_of, subscription

INSTANTS = st.datetimes(datetime(1990, 1, 1), datetime(2100, 1, 1), timezones=st.just(UTC))
# Whole days and a hair either side, where rounding goes wrong.
OFFSETS = st.builds(
    timedelta, days=st.integers(-60, 60), microseconds=st.integers(-1, 1) | st.integers(0, 86_400_000_000)
)

PAYMENT = """
    select greatest(%(stored)s, %(scheduled)s + (%(cadence)s + late) * interval '24 hours'), late
    from (select greatest(0, floor(extract(epoch from least(%(paid)s, %(recorded)s) - %(scheduled)s) / 86400))::int)
        lateness (late)
"""

LADDER = """
    select case when %(class)s::text is distinct from 'hard_do_not_retry'
                then %(failed)s + (%(hours)s::int[])[%(used)s + 1] * interval '1 hour' end
"""


def test_the_shift_and_the_clamp(db):
    @settings(max_examples=400)
    @given(INSTANTS, OFFSETS, OFFSETS, OFFSETS, st.integers(1, 400))
    def check(scheduled, to_stored, to_paid, to_recorded, cadence):
        stored, paid, recorded = scheduled + to_stored, scheduled + to_paid, scheduled + to_recorded
        cycle = cycle_of(subscription(scheduled, cadence_days=cadence))
        change = kernel.record_payment_success(subscription(stored), cycle, paid, recorded).value
        inputs = {"stored": stored, "scheduled": scheduled, "paid": paid, "recorded": recorded, "cadence": cadence}
        actual = change.subscription.next_cycle_at, change.events[1].payload["shifted_by_days"]
        assert actual == db.execute(PAYMENT, inputs).fetchone()

    check()


def test_the_ladder(db):
    @settings(max_examples=300)
    @given(
        INSTANTS,
        st.integers(0, 5),
        st.none() | st.lists(st.integers(1, 500), max_size=5),
        st.sampled_from([None, *kernel.FAILURE_CLASSES]),
    )
    def check(failed, used, hours, failure_class):
        cadence = None if hours is None else kernel.RetryCadence(hours, ["hard_do_not_retry"])
        cycle = cycle_of(subscription(failed))._replace(retry_attempt=used)
        after = kernel.record_payment_failure(cycle, failed, "no", failure_class, cadence).value.cycle
        inputs = {
            "failed": failed,
            "used": used,
            "hours": [24, 72, 168] if hours is None else hours,
            "class": failure_class,
        }
        (expected,) = db.execute(LADDER, inputs).fetchone()
        assert (after.next_retry_at, after.status) == (expected, "retry_scheduled" if expected else "payment_failed")

    check()
