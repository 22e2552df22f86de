from datetime import datetime

from ...subscription import edits
from ..account import Account
from ..arguments import Reference
from ..definition import command
from ..refusals import accepted


@command()
def swap_template_line(account: Account, now: datetime, from_variant_id: Reference, to_variant_id: Reference) -> None:
    """Replace one variant with another, while the edit window is open."""
    account.accept(accepted(edits.swap_template_line(account.subscription, from_variant_id, to_variant_id, now)))
