from datetime import datetime

from ...subscription import edits
from ..account import Account
from ..arguments import Quantity, Reference
from ..definition import command
from ..refusals import accepted
from ..templates import editable_template


@command()
def set_line_quantity(account: Account, now: datetime, variant_id: Reference, qty: Quantity) -> None:
    """Set the quantity of a line, while the edit window is open."""
    template = editable_template(account.subscription, now, variant_id)
    lines = tuple(line._replace(qty=qty) if line.variant_id == variant_id else line for line in template.lines)
    revised = template._replace(lines=lines)
    details = {"operation": "set_quantity", "variant_id": variant_id, "qty": qty}
    account.accept(accepted(edits.revise_template(account.subscription, revised, now, **details)))
