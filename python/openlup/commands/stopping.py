"""Stopping and starting again: the steps that commands, dunning and timed arrangements share."""

from datetime import datetime

from ..subscription import lifecycle
from ..subscription.edits import skipped
from ..subscription.instants import HOUR
from ..subscription.records import cycle_event
from ..subscription.results import SubscriptionChange
from .account import Account
from .arrangement import standing
from .charging import close_open_cycle
from .refusals import RefusalError, accepted


def pause(account: Account, now: datetime, reason: str | None) -> None:
    subscription = account.subscription
    if account.paused_by == "dunning":
        # The owner's pause is laid over dunning's, so that a late payment does not start the deliveries again.
        subscription = subscription._replace(status="active")
    account.accept(accepted(lifecycle.pause_subscription(subscription, now, reason)))
    account.paused_by = "owner"


def resume(account: Account, now: datetime, as_of: datetime) -> None:
    """Resume, and let the policy deal with a date that had passed by `as_of`."""
    change = accepted(lifecycle.resume_subscription(account.subscription, now))
    state, request = account.open_cycle, account.request
    if state is not None and state.exhausted:
        raise RefusalError("dunning_recovery_required")
    account.paused_by = None
    choice = account.policy.on_resume
    if state is not None or change.subscription.next_cycle_at >= as_of or choice == "charge_now":
        account.accept(change)
    elif choice == "restart":
        account.move(lifecycle.restarted(account.subscription, now, account.id), "resume", "lead")
    else:
        account.accept(change)
        account.move(skipped(account.subscription, now, "resumed", after=now), "resume", "cadences")
    if state is not None and request is not None and not request.claimed:
        account.request = request._replace(answer_by=now + HOUR * state.policy.answer_within_hours, overdue=False)


def end(account: Account, change: SubscriptionChange, reason: str | None = None) -> None:
    """Take a cancellation or completion. It closes the open cycle and ends what was arranged."""
    now = change.subscription.updated_at
    if (state := close_open_cycle(account, "cancelled")) is not None:
        account.emit([cycle_event(state.cycle, "cycle_cancelled", "cycle_cancelled", now, reason=reason)])
    account.accept(change)
    account.paused_by, account.ended_at, account.end_reason = None, now, reason
    for arrangement in standing(account):
        if not (arrangement.outlives_cancellation and change.subscription.status == "cancelled"):
            arrangement.set(account, None)


def cancel(account: Account, now: datetime, reason: str | None) -> None:
    end(account, accepted(lifecycle.cancel_subscription(account.subscription, now, reason)), reason)


def complete(account: Account, now: datetime) -> None:
    end(account, accepted(lifecycle.complete_subscription(account.subscription, now)))


def skip(account: Account, change: SubscriptionChange, cause: str, reason: str | None) -> None:
    """Take a skip by whole cadences. A failed cycle closes with it, and its event then names that cycle."""
    if (state := close_open_cycle(account, "skipped")) is not None:
        first, *rest = change.events
        change = change._replace(events=(first._replace(cycle_number=state.cycle.cycle_number), *rest))
    account.move(change, cause, "cadences", reason)
