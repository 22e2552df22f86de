from datetime import datetime

from ...subscription.records import Event
from ..account import Account
from ..arguments import Note, Ordinal
from ..definition import Details, command
from ..refusals import RefusalError


@command(needs_subscription=False, reads_contents=False)
def resolve_unapplied_payment(account: Account, now: datetime, payment_id: Ordinal, note: Note) -> Details:
    """Say that a kept payment has been dealt with: refunded, or credited. payment_id is unapplied_payments.id.

    It moves no date. Renewals that the payment was holding back go ahead.
    """
    kept = account.kept.get(payment_id)
    if kept is None:
        raise RefusalError("unknown_payment", "the subscription has no such unapplied payment", field="payment_id")
    if kept.resolved_at is not None:
        return {"replayed": True, "payment_id": payment_id}
    account.remember(kept._replace(resolved_at=now, note=note))
    payload = {"payment_id": payment_id, "note": note}
    event = Event("subscription.unapplied_payment_resolved", account.id, kept.cycle_number, "", now, payload)
    account.emit_as(event, f"p{payment_id}")
    return {"payment_id": payment_id}
