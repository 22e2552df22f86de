from datetime import datetime

from ...subscription import lifecycle
from ...subscription.results import SubscriptionChange
from ..account import Account
from ..arguments import FreeText
from ..definition import command
from ..refusals import RefusalError, accepted


@command(reads_contents=False)
def reactivate_subscription(account: Account, now: datetime, reason: FreeText | None = None) -> None:
    """Win back a cancelled subscription: it bills at its stored date or after the restart lead, whichever is later.

    Raises the template version. Refused while a claimed attempt is unanswered. preview gives the date beforehand.
    """
    subscription, events = accepted(lifecycle.reactivate_subscription(account.subscription, now, reason))
    if account.request is not None:
        raise RefusalError("attempt_unanswered")
    subscription = subscription._replace(template_version=subscription.template_version + 1)
    account.move(SubscriptionChange(subscription, events), "reactivation", "lead", reason)
    account.ended_at = account.end_reason = None
