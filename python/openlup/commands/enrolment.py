"""Bringing a subscription into being, once."""

from typing import Any

from ..subscription.records import Subscription
from .account import Account
from .calls import arguments_digest
from .policy import DEFAULT_NAME
from .refusals import RefusalError


def saved_policy_name(account: Account, policy: str | None) -> str | None:
    if policy is None or policy == DEFAULT_NAME:
        return None
    if policy not in account.journal.policies:
        raise RefusalError("unknown_policy", field="policy")
    return policy


def enrol(
    account: Account, way: str, subscription: Subscription, pricing: Any, policy: str | None, cycles: int = 0
) -> bool:
    """Store a new subscription. Returns False when the very same one was made before, in the same way."""
    pricing = {} if pricing is None else pricing
    policy = saved_policy_name(account, policy)
    made_of = subscription._asdict() | {"pricing": pricing, "policy": policy, "cycles": cycles}
    del made_of["created_at"], made_of["updated_at"]
    origin = arguments_digest(way, made_of)
    if account.exists:
        if account.origin_digest != origin:
            raise RefusalError("subscription_exists")
        return False
    account.exists, account.subscription, account.origin_digest = True, subscription, origin
    account.pricing_snapshot, account.policy_name = pricing, policy
    account.first_cycle_at = subscription.next_cycle_at
    account.last_cycle_number = account.paid_cycle_count = cycles
    return True
