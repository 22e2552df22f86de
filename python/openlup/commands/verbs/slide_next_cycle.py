from datetime import datetime

from ...subscription import edits
from ...subscription.records import cycle_event
from ..account import Account
from ..arguments import FreeText, Instant
from ..charging import close_open_cycle, require_no_charge_in_progress
from ..definition import command
from ..refusals import accepted


@command(reads_contents=False)
def slide_next_cycle(
    account: Account, now: datetime, new_next_cycle_at: Instant, reason: FreeText | None = None
) -> None:
    """Move the next date to any instant in the future; later dates count from it. A failed cycle closes as skipped.

    Refused with cycle_in_progress while a charge is unanswered.
    """
    change = accepted(edits.slide_next_cycle(account.subscription, new_next_cycle_at, now, reason))
    require_no_charge_in_progress(account)
    if (state := close_open_cycle(account, "skipped")) is not None:
        kind, date = "cycle_skipped", state.cycle.scheduled_at
        account.emit([cycle_event(state.cycle, kind, kind, now, skipped_scheduled_at=date, reason=reason)])
    account.move(change, "slide", "given", reason)
