"""Arrangements: what a command leaves standing to act later, such as the end of a timed pause.

An arrangement is named after the module in `verbs` that defines it, and keeps its terms as JSON in
`account.arrangements`. So a new timed command needs no column, and no edit to the renewal run.
"""

from datetime import datetime
from typing import Any

from ..subscription.records import Template
from .account import Account
from .definition import load_verb

# Things that are due happen in the order of their times. At one instant, they happen in this order.
ENDING, RESUMING, PRICING, NOTICE, CHARGING = range(5)

_ARRANGEMENTS: dict[str, "Arrangement"] = {}


class Arrangement:
    """Subclass it, override what applies, and make one instance."""

    rank = PRICING
    #: While it stands, the next date brings no renewal.
    stops_renewal = False
    #: It still applies if the subscription is cancelled and later won back.
    outlives_cancellation = False

    def __init__(self, name: str) -> None:
        self.name = name
        _ARRANGEMENTS[name] = self

    def terms(self, account: Account, default: Any = None) -> Any:
        return account.arrangements.get(self.name, default)

    def set(self, account: Account, terms: Any) -> None:
        """Store new terms. Empty ones end the arrangement."""
        if terms:
            account.arrangements[self.name] = terms
        else:
            account.arrangements.pop(self.name, None)

    def due_at(self, account: Account) -> datetime | None:
        """When `run_due` should call `carry_out`."""
        return None

    def carry_out(self, account: Account, now: datetime) -> None:
        """Act, such that `due_at` moves on."""

    def review(self, account: Account, now: datetime) -> None:
        """Called after every change to the subscription: a chance to act or to lapse."""

    def contents(self, account: Account, template: Template) -> Template:
        """The template for the next cycle that opens."""
        return template

    def before_opening(self, account: Account, now: datetime) -> None:
        """Called as a cycle opens, after `contents`."""


def standing(account: Account) -> list[Arrangement]:
    found = []
    for name in sorted(account.arrangements):
        if name not in _ARRANGEMENTS:
            load_verb(name)
        found.append(_ARRANGEMENTS[name])
    return found
