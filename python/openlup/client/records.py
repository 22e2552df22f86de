"""The rows that the client returns."""

from datetime import datetime
from hashlib import sha256
from typing import Any, NamedTuple
from uuid import UUID


class Event(NamedTuple):
    """A claimed event."""

    event_id: int
    lease_token: UUID
    event_type: str
    subscription_id: str
    cycle_number: int | None
    idempotency_key: str
    occurred_at: datetime
    #: Parsed JSON, or what the handler's validator made of it.
    payload: Any
    #: From 1. A snooze or a resend winds it back, so 1 does not prove that nobody has seen the event.
    deliveries: int

    @property
    def provider_key(self) -> str:
        """The idempotency key as 64 hex digits, fit for an HTTP header whatever the subscription's id holds."""
        return sha256(self.idempotency_key.encode()).hexdigest()


class Problem(NamedTuple):
    """A row of `openlup.doctor`."""

    problem: str
    subject: str
    detail: str
    fix: str
