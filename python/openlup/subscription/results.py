"""What a mutation returns: a change, or a refusal as a value."""

from typing import Generic, Literal, NamedTuple, TypeAlias, TypeVar

from .records import Cycle, Event, Subscription

T = TypeVar("T")

REFUSAL_CODES = {
    "invalid_timestamp": "an instant is missing, has no offset or is out of range",
    "invalid_template": "a template needs a cadence, at least one line, and quantities of 1 or more",
    "invalid_transition": "the subscription's status does not allow this",
    "inactive_subscription": "the subscription is not active",
    "edit_window_closed": "edits to the next cycle have closed",
    "duplicate_line": "that variant is already there",
    "line_not_found": "no line has that variant",
    "invalid_slide_target": "the new date must be in the future",
    "missing_payment_method": "the subscription has no payment method",
    "dunning_not_exhausted": "no cycle has run out of retries",
    "terminal_cycle": "the cycle is already paid, skipped or cancelled",
}


class SubscriptionChange(NamedTuple):
    subscription: Subscription
    events: tuple[Event, ...]


class CycleChange(NamedTuple):
    cycle: Cycle
    events: tuple[Event, ...]


class Change(NamedTuple):
    subscription: Subscription
    cycle: Cycle
    events: tuple[Event, ...]


class Error(NamedTuple):
    code: str


class Ok(NamedTuple, Generic[T]):
    value: T
    ok: Literal[True] = True


class Refused(NamedTuple):
    error: Error
    ok: Literal[False] = False


Result: TypeAlias = Ok[T] | Refused


def refuse(code: str) -> Refused:
    return Refused(Error(code))
