from datetime import datetime

from ...subscription import edits
from ..account import Account
from ..arguments import Reference
from ..definition import command
from ..refusals import accepted
from ..templates import editable_template


@command()
def remove_template_line(account: Account, now: datetime, variant_id: Reference) -> None:
    """Remove a line, while the edit window is open. The last one can't be removed."""
    template = editable_template(account.subscription, now, variant_id)
    revised = template._replace(lines=tuple(line for line in template.lines if line.variant_id != variant_id))
    details = {"operation": "remove", "variant_id": variant_id}
    account.accept(accepted(edits.revise_template(account.subscription, revised, now, **details)))
