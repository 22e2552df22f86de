"""Failure classes: what a decline means, in words that belong to no provider."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple


class Decision(NamedTuple):
    retry_allowed: bool
    retry_profile: str
    customer_action_required: bool
    method_replacement_required: bool


class Evidence(NamedTuple):
    advice_code: str | None = None
    decline_code: str | None = None
    neutral_reason_hints: Sequence[str] | None = None
    failure_reason_key: str | None = None


class Classification(NamedTuple):
    failure_class: str
    decided_by: str


# Gravest first: where several hints apply, the highest row wins.
_TABLE = (
    ("hard_do_not_retry", Decision(False, "none", True, True), "credentialDead"),
    ("mandate_dead", Decision(False, "none", True, True), "mandateUnsupported"),
    ("sca_required", Decision(True, "on_session_only", True, False), "authenticationRequired"),
    ("fix_and_retry_customer_action", Decision(False, "none", True, False), "dataInvalid"),
    ("soft_retry_delayed", Decision(True, "delayed", False, False), "limitExceeded"),
    ("soft_retryable", Decision(True, "standard", False, False), "transient"),
    ("indeterminate", Decision(True, "standard", False, False), None),
)

FAILURE_CLASSES = MappingProxyType({name: decision for name, decision, _ in _TABLE})

_BY_ADVICE = {
    "do_not_try_again": "hard_do_not_retry",
    "confirm_card_data": "fix_and_retry_customer_action",
    "try_again_later": "soft_retryable",
}

_BY_REASON_KEY = {
    "payment_method_revoked": "hard_do_not_retry",
    "off_session_sca_required": "sca_required",
    "payment_method_requires_action": "sca_required",
    "missing_provider_method_ref": "fix_and_retry_customer_action",
    "payment_method_invalid": "fix_and_retry_customer_action",
    "provider_declined": "indeterminate",
    "provider_failed": "indeterminate",
    "provider_webhook_failed": "indeterminate",
    "provider_execution_indeterminate": "indeterminate",
}


def failure_class_decision(failure_class: str) -> Decision | None:
    """What a failure class allows and demands; null for a class that does not exist."""
    return FAILURE_CLASSES.get(failure_class)


def classify_payment_failure(
    evidence: Evidence, decline_code_hints: Mapping[str, Sequence[str]] | None = None
) -> Classification:
    """Class a decline by the network's advice, else by neutral hints, else by its reason key."""
    if evidence.advice_code in _BY_ADVICE:
        return Classification(_BY_ADVICE[evidence.advice_code], "advice_code")
    hints = set(evidence.neutral_reason_hints or ())
    if decline_code_hints and evidence.decline_code is not None:
        hints.update(decline_code_hints.get(evidence.decline_code, ()))
    for name, _, hint in _TABLE:
        if hint in hints:
            return Classification(name, "neutral_hint")
    if evidence.failure_reason_key in _BY_REASON_KEY:
        return Classification(_BY_REASON_KEY[evidence.failure_reason_key], "failure_reason_key")
    return Classification("indeterminate", "default")
