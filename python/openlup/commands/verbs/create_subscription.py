from datetime import datetime

from ...subscription.planning import created_event, new_subscription
from ..account import Account
from ..arguments import Instant, OpaqueJson, Reference, TimeZone
from ..charging import open_next_cycle
from ..definition import Details, command
from ..enrolment import enrol
from ..templates import TemplateArgument


@command(needs_subscription=False)
def create_subscription(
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
    """Check out: make a subscription, open its first cycle and request that payment at once.

    To charge nothing until the first date, use start_subscription_later. The same call again is a replay.
    """
    subscription = new_subscription(
        account.id, client_ref, template, first_cycle_at, now, payment_method_ref, payment_method_kind, timezone
    )
    if not enrol(account, "create", subscription, pricing_snapshot, policy):
        return {"replayed": True}
    account.emit([created_event(subscription, account.id)])
    open_next_cycle(account, now)
    return None
