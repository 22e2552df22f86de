"""Opening cycles, and the questions that come before it: is one due, are edits still open."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from .instants import HOUR, checked, in_utc
from .records import Cycle, Event, Subscription, Template, cycle_event, subscription_event
from .results import Change, CycleChange, Ok, Result, refuse
from .schedule import wall_clock

DEFAULT_EDIT_WINDOW_HOURS = 72


def plan_subscription_cycle(
    subscription: Subscription, cycle_number: int, now: datetime, pricing_snapshot: Any, idempotency_key: str
) -> Result[CycleChange]:
    """Open a cycle at the subscription's next date and request its payment."""
    if not (at := checked(now)):
        return refuse("invalid_timestamp")
    if subscription.status != "active":
        return refuse("inactive_subscription")
    return Ok(_plan(subscription, cycle_number, at, pricing_snapshot, idempotency_key))


def _plan(subscription: Subscription, number: int, at: datetime, pricing: Any, key: str) -> CycleChange:
    method = subscription.payment_method_ref
    failure = None if method else "missing_payment_method"
    date, version = subscription.next_cycle_at, subscription.template_version
    status = "payment_failed" if failure else "payment_pending"
    cycle = Cycle(
        subscription.id, number, status, date, None, version, subscription.template, pricing, method,
        0, None, failure, key,
    )  # fmt: skip
    planned = cycle_event(cycle, "cycle_planned", "cycle_planned", at, scheduled_at=date, template_version=version)
    if failure:
        payment = cycle_event(cycle, "payment_failed", failure, at, reason=failure)
    else:
        payment = cycle_event(cycle, "payment_requested", "payment_requested", at, payment_method_ref=method)
    return CycleChange(cycle, (planned, payment))


def new_subscription(
    subscription_id: str,
    client_ref: str,
    template: Template,
    first_cycle_at: datetime,
    now: datetime,
    payment_method_ref: str | None,
    payment_method_kind: str | None,
    timezone: str | None,
) -> Subscription:
    timezone = "UTC" if timezone is None else timezone
    anchor = wall_clock(first_cycle_at, timezone) if template.cadence else None
    return Subscription(
        subscription_id, client_ref, "active", template, 1, first_cycle_at,
        payment_method_ref, payment_method_kind, timezone, now, now, anchor,
    )  # fmt: skip


def created_event(subscription: Subscription, key: str) -> Event:
    return subscription_event(
        subscription,
        "created",
        f"{key}:subscription.created",
        subscription.created_at,
        client_ref=subscription.client_ref,
        template_version=subscription.template_version,
    )


def create_initial_subscription_checkout_model(
    subscription_id: str,
    client_ref: str,
    template: Template,
    first_cycle_at: datetime,
    now: datetime,
    pricing_snapshot: Any,
    idempotency_key: str,
    payment_method_ref: str | None = None,
    payment_method_kind: str | None = None,
    timezone: str | None = None,
) -> Result[Change]:
    """Make an active subscription and plan its first cycle."""
    if not (first := checked(first_cycle_at)) or not (at := checked(now)):
        return refuse("invalid_timestamp")
    if not template.is_valid:
        return refuse("invalid_template")
    subscription = new_subscription(
        subscription_id, client_ref, template, first, at, payment_method_ref, payment_method_kind, timezone
    )
    cycle, events = _plan(subscription, 1, at, pricing_snapshot, idempotency_key)
    return Ok(Change(subscription, cycle, (created_event(subscription, idempotency_key), *events)))


def is_renewal_due(subscription: Subscription, now: datetime) -> bool:
    """Whether the subscription is active and its next date has come."""
    at = checked(now)
    return at is not None and subscription.status == "active" and subscription.next_cycle_at <= at


def find_due_subscriptions(subscriptions: Sequence[Subscription], now: datetime) -> list[Subscription]:
    """The subscriptions whose renewal is due, in the order given."""
    return [subscription for subscription in subscriptions if is_renewal_due(subscription, now)]


def edit_cutoff_at(subscription: Subscription) -> datetime:
    """When edits to the next cycle close: its date less the template's edit window."""
    hours = subscription.template.edit_window_hours
    window = hours if isinstance(hours, int) else DEFAULT_EDIT_WINDOW_HOURS
    return in_utc(subscription.next_cycle_at) - HOUR * window


def is_edit_window_open(subscription: Subscription, now: datetime) -> bool:
    """Whether the subscription is active and its edit cutoff is still ahead."""
    at = checked(now)
    return at is not None and subscription.status == "active" and at < edit_cutoff_at(subscription)
