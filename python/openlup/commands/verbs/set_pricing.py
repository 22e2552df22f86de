from datetime import datetime

from ..account import Account
from ..arguments import OpaqueJson
from ..definition import command
from .schedule_pricing import PRICE_CHANGES


@command()
def set_pricing(account: Account, now: datetime, pricing_snapshot: OpaqueJson) -> None:
    """Set the opaque JSON that is copied onto later cycles. An open cycle keeps its own."""
    # A scheduled price that is overdue goes first, or the next run would put it over this newer one.
    PRICE_CHANGES.take_effect(account, now, now)
    account.pricing_snapshot = pricing_snapshot
    account.announce("pricing_updated", now, pricing_snapshot=pricing_snapshot)
