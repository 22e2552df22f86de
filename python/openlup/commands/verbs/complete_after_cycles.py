from datetime import datetime

from ...subscription.codec import InvalidValueError
from .. import stopping
from ..account import Account
from ..arguments import Ordinal
from ..arrangement import Arrangement
from ..definition import command


class _Completion(Arrangement):
    """Terms: {"paid_cycles"}."""

    outlives_cancellation = True

    def review(self, account: Account, now: datetime) -> None:
        # Only an active subscription can complete, so a paused one does as it resumes.
        reached = account.paid_cycle_count >= self.terms(account)["paid_cycles"]
        if reached and account.subscription.status == "active":
            stopping.complete(account, now)


_COMPLETION = _Completion("complete_after_cycles")


@command(reads_contents=False)
def complete_after_cycles(account: Account, now: datetime, paid_cycles: Ordinal | None = None) -> None:
    """Complete the subscription when this many cycles have been paid in all. Without a number, lift the limit."""
    account.require_status("active", "paused")
    if paid_cycles is not None and paid_cycles <= account.paid_cycle_count:
        raise InvalidValueError(f"must be more than the {account.paid_cycle_count} already paid", "paid_cycles")
    _COMPLETION.set(account, paid_cycles and {"paid_cycles": paid_cycles})
    account.announce("completion_scheduled", now, paid_cycles=paid_cycles)
