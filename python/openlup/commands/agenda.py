"""What a subscription is waiting for, and doing it when its time comes.

The earliest time is stored as `due_at`, so that the SQL which finds due rows needs to know no rule.
"""

from datetime import datetime

from .account import Account
from .arrangement import CHARGING, Arrangement, standing
from .charging import fire_retry, next_try_at, open_next_cycle
from .notice import RENEWAL_NOTICE

#: The kinds of work that a renewal run counts.
COUNTS = ("opened", "retried", "noticed", "arranged", "overdue")


def _billing_due_at(account: Account) -> datetime | None:
    request, subscription = account.request, account.subscription
    if request is not None:
        return request.answer_by if account.charge_in_flight and not request.overdue else None
    if subscription.status != "active":
        return None
    if account.open_cycle is not None:
        return None if account.holds_payment_for(account.open_cycle) else next_try_at(account.open_cycle)
    return None if account.held_payments else subscription.next_cycle_at


def _next_task(account: Account) -> tuple[datetime | None, Arrangement | None]:
    """The earliest thing to do: an arrangement, or (None) billing."""
    at, rank, task = _billing_due_at(account), CHARGING, None
    if account.arrangements or account.policy_name:
        for arrangement in (*standing(account), RENEWAL_NOTICE):
            due = arrangement.due_at(account)
            if due is not None and (at is None or (due, arrangement.rank) < (at, rank)):
                at, rank, task = due, arrangement.rank, arrangement
    return at, task


def _attention(account: Account) -> str | None:
    if account.request is not None:
        return "unanswered_attempt" if account.request.overdue else None
    state = account.open_cycle
    if state is None or next_try_at(state) is not None:
        return None
    if state.exhausted:
        return "dunning_exhausted"
    return "hard_decline" if state.declined_method_ref else "missing_payment_method"


def conclude(account: Account, now: datetime) -> None:
    """The last step of every change: arrangements react, and what is stored about the future is brought up to date."""
    if account.arrangements:
        for arrangement in standing(account):
            if arrangement.name in account.arrangements:  # An earlier one may have ended the subscription.
                arrangement.review(account, now)
    if account.subscription.updated_at != now:
        account.subscription = account.subscription._replace(updated_at=now)
    account.due_at = _next_task(account)[0]
    account.attention = _attention(account)


def carry_out_due(account: Account, now: datetime) -> list[str]:
    """Do everything that is due, oldest first. Returns the kind of each."""
    done = []
    while True:
        at, arrangement = _next_task(account)
        if at is None or at > now:
            break
        if arrangement is not None:
            arrangement.carry_out(account, now)
            done.append("noticed" if arrangement is RENEWAL_NOTICE else "arranged")
        elif account.request is not None:
            account.request = account.request._replace(overdue=True)
            done.append("overdue")
        elif account.open_cycle is not None:
            fire_retry(account, account.open_cycle, now)
            done.append("retried")
        else:
            open_next_cycle(account, now)
            done.append("opened")
        conclude(account, now)
    if not done:
        conclude(account, now)
    return done
