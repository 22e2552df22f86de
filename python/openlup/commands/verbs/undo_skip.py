from datetime import datetime

from ...subscription import edits
from ...subscription.records import WallClock
from ...subscription.results import SubscriptionChange
from ..account import Account
from ..definition import command
from ..refusals import RefusalError
from .skip_next_cycle import SKIPS


@command(reads_contents=False)
def undo_skip(account: Account, now: datetime) -> None:
    """Bring back the date that the latest skip passed over, if it is still ahead and nothing has moved since."""
    account.require_status("active", code="inactive_subscription")
    *earlier, skip = SKIPS.terms(account, [None])
    if skip is None or (date := datetime.fromisoformat(skip["from"])) <= now:
        raise RefusalError("nothing_to_undo", "there is no skip of a date that is still ahead")
    anchor = skip["anchor"] and WallClock(datetime.fromisoformat(skip["anchor"]))
    subscription, events = edits.slid(account.subscription, date, now, None)
    account.announce("skip_undone", now, next_cycle_at=date)
    account.move(SubscriptionChange(subscription._replace(anchor=anchor), events), "undo_skip", "given")
    SKIPS.set(account, earlier)
