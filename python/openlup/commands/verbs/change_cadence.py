from datetime import datetime

from ...subscription import edits
from ...subscription.codec import to_json
from ...subscription.schedule import counts_months, wall_clock
from ..account import Account
from ..arguments import Cadence, CadenceDays
from ..definition import command
from ..refusals import accepted
from ..templates import editable_template, require_one_cadence


@command()
def change_cadence(
    account: Account, now: datetime, cadence_days: CadenceDays | None = None, cadence: Cadence | None = None
) -> None:
    """Set cadence_days or a calendar cadence, while the edit window is open.

    The next date stays; the new cadence counts from it.
    """
    require_one_cadence(cadence_days, cadence)
    subscription = account.subscription
    old = editable_template(subscription, now)
    new = old._replace(cadence_days=cadence_days, cadence=cadence)
    if not (counts_months(old) and counts_months(new)):  # Between months and years, the 31st stays the 31st.
        anchor = wall_clock(subscription.next_cycle_at, subscription.timezone) if cadence else None
        subscription = subscription._replace(anchor=anchor)
    details = {"operation": "change_cadence", "cadence_days": cadence_days, "cadence": to_json(cadence)}
    account.accept(accepted(edits.revise_template(subscription, new, now, **details)))
