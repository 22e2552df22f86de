from datetime import datetime

from ...subscription import edits
from ..account import Account
from ..charging import open_next_cycle
from ..definition import command
from ..refusals import RefusalError


@command()
def order_now(account: Account, now: datetime) -> None:
    """Bring the next cycle forward to now and request its payment. Later dates count from now."""
    account.require_status("active", code="inactive_subscription")
    if account.open_cycle is not None or account.request is not None:
        raise RefusalError("cycle_in_progress", "a cycle is already open")
    if account.held_payments:
        raise RefusalError("payment_held")
    if not account.subscription.payment_method_ref:
        raise RefusalError("missing_payment_method")
    account.announce("ordered_now", now)
    if account.subscription.next_cycle_at > now:
        account.move(edits.slid(account.subscription, now, now, None), "order_now", "given")
    open_next_cycle(account, now)
