from datetime import datetime

from ...subscription import lifecycle
from ...subscription.results import SubscriptionChange
from ..account import Account
from ..arguments import Reference
from ..charging import close_open_cycle
from ..definition import Details, command
from ..refusals import RefusalError, accepted


@command(reads_contents=False)
def resume_subscription_from_expired_dunning(
    account: Account,
    now: datetime,
    payment_method_ref: Reference | None = None,
    payment_method_kind: Reference | None = None,
) -> Details:
    """Give up the cycle that ran out of retries, and bill again after the restart lead."""
    account.require_status("paused")
    state = account.open_cycle
    if state is None:
        raise RefusalError("dunning_not_exhausted")
    subscription, cycle, events = accepted(
        lifecycle.resume_subscription_from_expired_dunning(
            account.subscription,
            state.cycle,
            now,
            state.policy.ladder,
            payment_method_ref,
            payment_method_kind,
        )
    )
    close_open_cycle(account, cycle.status)
    account.move(SubscriptionChange(subscription, events), "dunning_recovery", "lead")
    account.paused_by = None
    return {"cycle_number": cycle.cycle_number}
