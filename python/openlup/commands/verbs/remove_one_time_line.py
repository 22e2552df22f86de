from datetime import datetime

from ..account import Account
from ..arguments import Reference
from ..definition import command
from ..refusals import RefusalError
from ..templates import editable_template
from .add_one_time_line import ONE_TIME_LINES


@command()
def remove_one_time_line(account: Account, now: datetime, variant_id: Reference) -> None:
    """Take back a line added by add_one_time_line, while the edit window is open."""
    editable_template(account.subscription, now)
    extras = ONE_TIME_LINES.terms(account, [])
    rest = [extra for extra in extras if extra["variant_id"] != variant_id]
    if len(rest) == len(extras):
        raise RefusalError("line_not_found")
    ONE_TIME_LINES.set(account, rest)
    account.announce("one_time_line_removed", now, variant_id=variant_id)
