from datetime import datetime

from .. import stopping
from ..account import Account
from ..arguments import FreeText
from ..definition import command


@command(reads_contents=False)
def pause_subscription(account: Account, now: datetime, reason: FreeText | None = None) -> None:
    """Pause until resumed. Nothing is requested or delivered meanwhile. It may be laid over a dunning pause."""
    stopping.pause(account, now, reason)
