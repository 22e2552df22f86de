from datetime import datetime

from ..account import Account
from ..definition import command
from ..refusals import RefusalError
from .cancel_at_period_end import CANCELLATION


@command(reads_contents=False)
def undo_cancel_at_period_end(account: Account, now: datetime) -> None:
    """Take back cancel_at_period_end, before it has been carried out."""
    if not CANCELLATION.terms(account):
        raise RefusalError("nothing_to_undo", "the subscription is not set to cancel")
    CANCELLATION.set(account, None)
    account.announce("cancellation_undone", now)
