"""Policies: the choices that a shop makes once, names, and assigns to subscriptions."""

from typing import Annotated, Any, Literal, NamedTuple

from ..subscription.codec import InvalidValueError, choice, list_of, reader
from ..subscription.failure_classes import FAILURE_CLASSES
from ..subscription.payment import Lateness
from ..subscription.retries import DEFAULT_CADENCE, RetryCadence
from . import limits
from .arguments import integer_between

DEFAULT_NAME = "default"
MOST_RUNGS = 20

_read_hours = integer_between(1, limits.HOURS)
_FINAL_CLASSES = tuple(name for name, decision in FAILURE_CLASSES.items() if not decision.retry_allowed)

_Hours = Annotated[int, _read_hours]
_Ladder = Annotated[tuple[int, ...], list_of(_read_hours, MOST_RUNGS)]
_Classes = Annotated[tuple[str, ...], list_of(choice(_FINAL_CLASSES), len(_FINAL_CLASSES))]


class Policy(NamedTuple):
    """Cycles under the default store no copy of it, so these defaults are part of the data format."""

    backoff_hours: _Ladder = tuple(DEFAULT_CADENCE.backoff_hours)
    terminating_failure_classes: _Classes = tuple(DEFAULT_CADENCE.terminating_failure_classes or ())
    at_exhaustion: Literal["pause", "cancel", "skip"] = "pause"
    lateness: Literal["shift", "keep_anchor"] = "shift"
    grace_days: Annotated[int, integer_between(0, 366)] = 0
    on_resume: Literal["charge_now", "restart", "next_on_cadence"] = "charge_now"
    notice_hours: _Hours | None = None
    answer_within_hours: _Hours = 6

    @property
    def ladder(self) -> RetryCadence:
        return RetryCadence(self.backoff_hours, self.terminating_failure_classes)

    @property
    def forgiven(self) -> Lateness | None:
        if self.lateness == "keep_anchor":
            return Lateness(None)
        return Lateness(self.grace_days) if self.grace_days else None


DEFAULT_POLICY = Policy()


def read_policy(value: Any) -> Policy:
    policy: Policy = reader(Policy)(value)
    if policy.grace_days and policy.lateness != "shift":
        raise InvalidValueError("applies only when lateness is shift", "grace_days")
    return policy
