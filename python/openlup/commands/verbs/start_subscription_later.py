from datetime import datetime

from ...subscription.codec import InvalidValueError
from ...subscription.planning import created_event, new_subscription
from ..account import Account
from ..arguments import Instant, OpaqueJson, Reference, TimeZone
from ..definition import Details, command
from ..enrolment import enrol
from ..templates import TemplateArgument


@command(needs_subscription=False)
def start_subscription_later(
    account: Account,
    now: datetime,
    client_ref: Reference,
    template: TemplateArgument,
    first_cycle_at: Instant,
    payment_method_ref: Reference | None = None,
    payment_method_kind: Reference | None = None,
    timezone: TimeZone | None = None,
    pricing_snapshot: OpaqueJson | None = None,
    policy: Reference | None = None,
) -> Details | None:
    """Make a subscription that is first charged at first_cycle_at, by run_due. The same call again is a replay."""
    if first_cycle_at <= now and not account.exists:
        raise InvalidValueError("must be in the future", "first_cycle_at", "invalid_timestamp")
    subscription = new_subscription(
        account.id, client_ref, template, first_cycle_at, now, payment_method_ref, payment_method_kind, timezone
    )
    if not enrol(account, "start_later", subscription, pricing_snapshot, policy):
        return {"replayed": True}
    account.emit([created_event(subscription, account.id)])
    return None
