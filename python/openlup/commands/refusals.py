"""Why a command was refused."""

from typing import Any, TypeVar

from ..subscription.codec import InvalidValueError
from ..subscription.results import REFUSAL_CODES, Refused, Result

T = TypeVar("T")

#: Codes that the kernel or several commands use. A code of one command's own is worded in its module.
MESSAGES = {
    **REFUSAL_CODES,
    "invalid_argument": "an argument is missing, unknown or malformed",
    "unknown_command": "there is no such command",
    "unknown_subscription": "there is no such subscription",
    "erased_subscription": "the subscription's client has been erased; make a new subscription",
    "unknown_cycle": "the subscription has no such cycle",
    "unknown_policy": "policy does not name a saved policy; see openlup.save_policy",
    "subscription_exists": "the subscription already exists, with other arguments",
    "idempotency_conflict": "idempotency_key was already used with other arguments",
    "stale_request": "the subscription has changed since it was read",
    "cycle_in_progress": "a charge is in progress; record its result first",
    "attempt_unanswered": "an attempt has no result yet and may have been charged; record its result first",
    "dunning_recovery_required": "the open cycle is out of retries; use resume_subscription_from_expired_dunning",
    "payment_held": "a kept payment may cover this charge; see resolve_unapplied_payment",
    "nothing_to_undo": "there is nothing to undo",
    "unreadable_subscription": "the stored subscription is damaged",
}


class RefusalError(Exception):
    """Ends a command. It is raised before anything changes, unless it reports a payment as kept."""

    def __init__(self, code: str, message: str | None = None, **details: Any) -> None:
        self.error = {"code": code, "message": message or MESSAGES[code], **details}

    def __str__(self) -> str:
        return self.error["message"]  # type: ignore[no-any-return]

    @property
    def result(self) -> dict[str, Any]:
        return {"ok": False, "error": self.error}


def bad_input(error: InvalidValueError) -> RefusalError:
    return RefusalError(error.code, str(error), field=error.field)


def accepted(result: Result[T]) -> T:
    """The kernel's change; its refusal becomes the command's."""
    if isinstance(result, Refused):
        raise RefusalError(result.error.code)
    return result.value
