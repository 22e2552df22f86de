"""What Python callers rely on beyond the values that the vectors pin."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from openlup import subscription as kernel
from tests.kernel.records import cycle_of, subscription
from tests.shop import at


def test_records_are_frozen():
    with pytest.raises(AttributeError):
        subscription(at("03-01")).status = "paused"


@pytest.mark.parametrize("bad", [datetime(2027, 3, 1), "2027-03-01T09:00:00Z", None])
def test_an_instant_that_is_not_an_aware_datetime_is_a_refusal(bad):
    result = kernel.pause_subscription(subscription(at("03-01")), bad)
    assert (result.ok, result.error.code) == (False, "invalid_timestamp")


def test_a_day_is_24_hours_whatever_zone_the_records_are_in():
    due = at("03-01").astimezone(ZoneInfo("America/New_York"))
    current = subscription(due)
    paid = due + timedelta(days=20)  # On the wall clock, so an hour short of 20 days.
    assert kernel.record_payment_success(current, cycle_of(current), paid, paid).value.subscription.next_cycle_at == at(
        "04-17"
    )
    assert kernel.skip_next_cycle(current, due).value.subscription.next_cycle_at == at("03-29")


def test_there_are_eleven_refusal_codes_and_the_matrix_is_frozen():
    assert len(kernel.REFUSAL_CODES) == 11
    with pytest.raises(TypeError):
        kernel.STATUS_TRANSITIONS["completed"] = ("active",)
