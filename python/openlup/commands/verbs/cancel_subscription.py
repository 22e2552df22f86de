from datetime import datetime

from .. import stopping
from ..account import Account
from ..arguments import FreeText
from ..definition import command


@command(reads_contents=False)
def cancel_subscription(account: Account, now: datetime, reason: FreeText | None = None) -> None:
    """Cancel now, and close the open cycle. A request that no consumer has claimed is withdrawn."""
    stopping.cancel(account, now, reason)
