from datetime import datetime

from ..account import Account
from ..arguments import Reference
from ..definition import command
from ..enrolment import saved_policy_name


@command(reads_contents=False)
def set_policy(account: Account, now: datetime, policy: Reference) -> None:
    """Choose a saved policy, or "default". An open cycle keeps the one that it opened under."""
    account.policy_name = saved_policy_name(account, policy)
    account.announce("policy_updated", now, policy=policy)
