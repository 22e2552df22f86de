"""The audit functions as SQL calls them."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import groupby
from operator import itemgetter
from typing import Any

from ..audit.explaining import Narrator
from ..audit.verifying import Ends, verify_chain
from ..commands.book import DAMAGE
from ..commands.shifts import Shift
from ..subscription.instants import parse_instant
from ..subscription.json_text import loads
from .cursors import stream
from .errors import sql_error

_SHIFTS = """
    SELECT ARRAY[
        subscription_id, shift_number::text, cause, rule, previous_next_cycle_at::text, next_cycle_at::text,
        occurred_at::text, actor, reason, cadence_days::text, basis::text, cycle_number::text,
        based_on_scheduled_at::text, based_on_paid_at::text, shifted_by_days::text, clamped::text, seal
    ] AS row
    FROM openlup.schedule_shifts {} ORDER BY subscription_id, shift_number
"""

_SUBSCRIPTIONS = """
    SELECT ARRAY[
        subscription_id, first_cycle_at::text, next_cycle_at::text, shift_count::text, timezone, created_at::text,
        created_by
    ] AS row
    FROM openlup.subscriptions {} ORDER BY subscription_id
"""

_ONE = "WHERE subscription_id = $1"

# Stands for an instant that Python can't hold, such as 'infinity'. Only tampering stores one, and it then shows.
_UNREADABLE = datetime.min.replace(tzinfo=UTC)


def _instant(text: str) -> datetime:
    return parse_instant(text) or _UNREADABLE


def _shift(row: list[Any]) -> tuple[Shift, str]:
    sid, number, cause, rule, old, new, at, actor, reason, days, basis, cycle, due, paid, late, clamped, seal = row
    shift = Shift(
        sid, int(number), cause, rule, _instant(old), _instant(new), _instant(at), actor, reason, days and int(days),
        basis and loads(basis), cycle and int(cycle), due and _instant(due), paid and _instant(paid),
        late and int(late), clamped == "true",
    )  # fmt: skip
    return shift, seal


def explain(subscription_id: str) -> list[tuple[Any, ...]]:
    ((_, first, _, _, timezone, created_at, created_by),) = stream(_SUBSCRIPTIONS.format(_ONE), subscription_id)
    narrator = Narrator(timezone)
    try:
        steps: list[tuple[Any, ...]] = [
            (0, created_at, "creation", None, first, narrator.creation(_instant(first)), False, created_by, None)
        ]
        for shift, _ in map(_shift, stream(_SHIFTS.format(_ONE), subscription_id)):
            dates, words = (shift.previous_next_cycle_at, shift.next_cycle_at), narrator.shift(shift)
            steps.append(
                (
                    shift.shift_number,
                    shift.occurred_at,
                    shift.cause,
                    *dates,
                    words,
                    shift.clamped,
                    shift.actor,
                    shift.reason,
                )
            )
    except DAMAGE as error:
        raise sql_error(f"the record is damaged ({error}); see openlup.verify_schedules()", "XX001") from None
    return steps


def verify() -> Iterator[tuple[Any, ...]]:
    """Merges two cursors that share one snapshot. Their "C" order is also Python's order for text."""
    trails = groupby(stream(_SHIFTS.format("")), itemgetter(0))
    owner, trail = next(trails, (None, iter(())))
    subscriptions = stream(_SUBSCRIPTIONS.format(""))
    row = next(subscriptions, None)
    while row is not None or owner is not None:
        if row is None or (owner is not None and owner < row[0]):
            yield owner, None, "missing_subscription", "it has an audit trail and no row in subscriptions"
            owner, trail = next(trails, (None, iter(())))
            continue
        sid, first, date, count = row[:4]
        ends = Ends(_instant(first), _instant(date), int(count))
        for discrepancy in verify_chain(ends, map(_shift, trail) if owner == sid else ()):
            yield sid, *discrepancy
        if owner == sid:
            owner, trail = next(trails, (None, iter(())))
        row = next(subscriptions, None)
