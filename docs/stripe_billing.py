"""Charges openlup's payment requests through Stripe. Run it with: openlup worker stripe_billing:handlers"""

import os
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import psycopg
import stripe

from openlup.client import Declined, Event, Handler, Paid, Snooze
from openlup.subscription import classify_payment_failure
from openlup.subscription.failure_classes import Evidence

DATABASE_URL = os.environ["DATABASE_URL"]

intents = stripe.StripeClient(
    os.environ["STRIPE_API_KEY"],
    base_addresses={"api": os.environ.get("STRIPE_API_BASE", stripe.DEFAULT_API_BASE)},
    http_client=stripe.new_default_http_client(timeout=20),
    max_network_retries=0,  # The outbox retries.
).v1.payment_intents

# Stripe's decline codes in openlup's words. Stripe's advice_code, when there is one, outranks them.
HINTS = {
    "lost_card": ["credentialDead"],
    "stolen_card": ["credentialDead"],
    "pickup_card": ["credentialDead"],
    "invalid_account": ["credentialDead"],
    "revocation_of_authorization": ["mandateUnsupported"],
    "revocation_of_all_authorizations": ["mandateUnsupported"],
    "stop_payment_order": ["mandateUnsupported"],
    "authentication_required": ["authenticationRequired"],
    "expired_card": ["dataInvalid"],
    "incorrect_number": ["dataInvalid"],
    "insufficient_funds": ["limitExceeded"],
    "card_velocity_exceeded": ["limitExceeded"],
    "issuer_not_available": ["transient"],
    "processing_error": ["transient"],
}


def intent_for(event: Event) -> str:
    """The one PaymentIntent of this attempt. Creating one moves no money, so a spare one does no harm."""
    key, request = event.provider_key, event.payload
    find = "select intent_id from stripe_intents where attempt_key = %s"
    with psycopg.connect(DATABASE_URL, autocommit=True) as db:
        if db.execute(find, [key]).fetchone() is None:
            intent = intents.create(
                {
                    "amount": request["pricing_snapshot"]["total_minor"],
                    "currency": request["currency"].lower(),
                    "customer": request["client_ref"],
                    "payment_method": request["payment_method_ref"],
                    "payment_method_types": [request["payment_method_kind"] or "card"],
                    "metadata": {
                        "subscription_id": event.subscription_id,
                        "cycle_number": str(event.cycle_number),
                        "attempt": str(request["attempt"]),
                    },
                },
                {"idempotency_key": key},
            )
            db.execute("insert into stripe_intents values (%s, %s) on conflict do nothing", [key, intent.id])
        return db.execute(find, [key]).fetchone()[0]


def declined(error: dict) -> Declined:
    code = error.get("decline_code") or error.get("code") or "declined"
    evidence = Evidence(advice_code=error.get("advice_code"), decline_code=code)
    return Declined(code, classify_payment_failure(evidence, HINTS).failure_class)


def charge(event: Event) -> Paid | Declined | Snooze:
    """Only the PaymentIntent's own status is an answer. Any error but a decline is raised, and so retried."""
    intent_id = intent_for(event)
    intent = intents.retrieve(intent_id, {"expand": ["latest_charge"]})
    if intent.status == "requires_confirmation":
        with suppress(stripe.CardError):
            intents.confirm(intent_id, {"off_session": True}, {"idempotency_key": f"{event.provider_key}:confirm"})
        intent = intents.retrieve(intent_id, {"expand": ["latest_charge"]})

    match intent.status:
        case "succeeded":
            return Paid(intent_id, datetime.fromtimestamp(intent.latest_charge.created, UTC))
        case "processing":
            return Snooze(timedelta(minutes=30))
        case "requires_action":
            intents.cancel(intent_id)  # So that it can't succeed after its decline is recorded.
            return declined({"code": "authentication_required"})
        case "requires_payment_method" | "canceled":
            return declined(intent.to_dict().get("last_payment_error") or {"code": intent.status})
    raise RuntimeError(f"{intent_id} has no result yet: it is {intent.status}")


handlers = {"subscription.payment_requested": Handler(charge, timeout=120)}
