from datetime import datetime
from typing import Any

from ..account import Account
from ..arguments import Reference
from ..charging import make_due_on_new_method
from ..definition import command


@command(reads_contents=False)
def set_payment_method(
    account: Account,
    now: datetime,
    payment_method_ref: Reference,
    payment_method_kind: Reference | None = None,
) -> None:
    """Set the method that later attempts use. A failed cycle falls due at once, for the next run_due.

    The method that was hard-declined is not tried again this way; retry_payment_now can try it.
    """
    subscription = account.subscription
    if payment_method_kind is None and payment_method_ref == subscription.payment_method_ref:
        payment_method_kind = subscription.payment_method_kind
    method: dict[str, Any] = {
        "payment_method_ref": payment_method_ref,
        "payment_method_kind": payment_method_kind,
    }
    account.subscription = subscription._replace(**method)
    account.announce("payment_method_updated", now, **method)
    if account.open_cycle is not None and account.request is None:
        make_due_on_new_method(account, account.open_cycle, now)
