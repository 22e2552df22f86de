from datetime import datetime

from ...subscription import edits
from ...subscription.codec import InvalidValueError
from ...subscription.records import Addon, Template
from ..account import Account
from ..arrangement import Arrangement
from ..definition import command
from ..refusals import RefusalError
from ..templates import AddonArgument, editable_template

#: Their own limit, since the template can grow between their being added and the cycle's opening.
MOST_ONE_TIME_LINES = 50


class _OneTimeLines(Arrangement):
    """Terms: a list of {"variant_id", "qty", "sort_order"}."""

    def contents(self, account: Account, template: Template) -> Template:
        lines = template.lines
        for extra in (Addon(**entry) for entry in self.terms(account)):
            if edits.has_variant(lines, extra.variant_id):
                lines = tuple(
                    line._replace(qty=line.qty + extra.qty) if line.variant_id == extra.variant_id else line
                    for line in lines
                )
            else:
                lines = edits.with_addon(lines, extra)
        return template._replace(lines=lines)

    def before_opening(self, account: Account, now: datetime) -> None:
        self.set(account, None)


ONE_TIME_LINES = _OneTimeLines("add_one_time_line")


@command()
def add_one_time_line(account: Account, now: datetime, line: AddonArgument) -> None:
    """Add a line, {"variant_id", "qty"}, to the next cycle that opens and no other, while the edit window is open.

    If the template has that variant, the quantities add up.
    """
    editable_template(account.subscription, now)
    extras = ONE_TIME_LINES.terms(account, [])
    if any(extra["variant_id"] == line.variant_id for extra in extras):
        raise RefusalError("duplicate_line")
    if len(extras) >= MOST_ONE_TIME_LINES:
        raise InvalidValueError(f"would make more than {MOST_ONE_TIME_LINES} one-time lines", "line")
    ONE_TIME_LINES.set(account, [*extras, line._asdict()])
    account.announce("one_time_line_added", now, variant_id=line.variant_id, qty=line.qty)
