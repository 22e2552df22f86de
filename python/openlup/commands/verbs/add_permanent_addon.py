from datetime import datetime

from ...subscription import edits
from ..account import Account
from ..definition import command
from ..refusals import accepted
from ..templates import AddonArgument, require_storable


@command()
def add_permanent_addon(account: Account, now: datetime, line: AddonArgument) -> None:
    """Add a line, {"variant_id", "qty"}, to every later cycle, while the edit window is open."""
    change = accepted(edits.add_permanent_addon(account.subscription, line, now))
    require_storable(change.subscription.template.lines)
    account.accept(change)
