"""From every state that a history can reach, some commands lead back to billing."""

from datetime import timedelta

from hypothesis import given, settings

from tests.parity.histories import HISTORIES, as_json
from tests.shop import at

LATER = at("2040-01-01")


def ways_back(account):
    """Each is refused, harmlessly, where it does not apply."""
    if account.request:
        yield "record_payment_failure", {"cycle_number": account.request.cycle_number, "failed_at": LATER, "reason": ""}
    for payment_id in list(account.kept):
        yield "resolve_unapplied_payment", {"payment_id": payment_id, "note": "refunded"}
    yield "complete_after_cycles", {}
    yield "undo_cancel_at_period_end", {}
    yield "set_payment_method", {"payment_method_ref": "a new card"}
    for command in ("resume_subscription", "resume_subscription_from_expired_dunning", "reactivate_subscription"):
        yield command, {}


@settings(max_examples=400)
@given(HISTORIES)
def test_billing_can_always_start_again(history):
    book, _ = history
    for account in [account for account in book.accounts.values() if account.exists]:
        for name, arguments in ways_back(account):
            book.apply([as_json({"command": name, "subscription_id": account.id, **arguments})], LATER)
        book.run_due([account], LATER + timedelta(400))
        assert account.delivery == "offer" or account.subscription.status == "completed"
