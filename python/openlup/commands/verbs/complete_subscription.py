from datetime import datetime

from .. import stopping
from ..account import Account
from ..definition import command


@command(reads_contents=False)
def complete_subscription(account: Account, now: datetime) -> None:
    """End an active subscription for good, and close the open cycle."""
    stopping.complete(account, now)
