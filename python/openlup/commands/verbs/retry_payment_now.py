from datetime import datetime

from ..account import Account
from ..charging import request_payment
from ..definition import Details, command
from ..refusals import RefusalError


@command()
def retry_payment_now(account: Account, now: datetime) -> Details:
    """Request the failed cycle's payment again, at once. It uses no rung and moves no scheduled retry."""
    account.require_status("active", code="inactive_subscription")
    state = account.open_cycle
    if account.request is not None:
        raise RefusalError("attempt_unanswered")
    if state is None:
        raise RefusalError("no_open_cycle", "no cycle is waiting for payment")
    if account.holds_payment_for(state):
        raise RefusalError("payment_held")
    if not account.subscription.payment_method_ref:
        raise RefusalError("missing_payment_method")
    request_payment(account, state, now, manual=True)
    return {"attempt": state.attempt}
