from datetime import datetime

from .. import stopping
from ..account import Account
from ..arguments import FreeText
from ..arrangement import ENDING, Arrangement
from ..definition import command
from ..refusals import RefusalError


class _Cancellation(Arrangement):
    """Terms: {"reason"}."""

    rank = ENDING
    stops_renewal = True

    def due_at(self, account: Account) -> datetime | None:
        # A charge in flight decides where the paid period ends, so its answer is waited for.
        return None if account.charge_in_flight else account.subscription.next_cycle_at

    def review(self, account: Account, now: datetime) -> None:
        if account.open_cycle is not None and account.request is None:
            self.carry_out(account, now)

    def carry_out(self, account: Account, now: datetime) -> None:
        stopping.cancel(account, now, self.terms(account)["reason"])


CANCELLATION = _Cancellation("cancel_at_period_end")


@command(reads_contents=False)
def cancel_at_period_end(account: Account, now: datetime, reason: FreeText | None = None) -> None:
    """Cancel at next_cycle_at, in place of that renewal.

    With a failed cycle open the paid period is over, so it cancels at once. With a charge unanswered it waits for
    the answer.
    """
    account.require_status("active", "paused")
    if CANCELLATION.terms(account):
        raise RefusalError("already_scheduled", "the subscription is already set to cancel")
    CANCELLATION.set(account, {"reason": reason})
    account.announce("cancellation_scheduled", now, reason=reason)
