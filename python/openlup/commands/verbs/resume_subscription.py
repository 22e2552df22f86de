from datetime import datetime

from .. import stopping
from ..account import Account
from ..definition import command


@command(reads_contents=False)
def resume_subscription(account: Account, now: datetime) -> None:
    """End a pause. A held attempt is offered again, with the same key; a date now past follows the policy.

    Refused with dunning_recovery_required while the open cycle has run out of retries.
    """
    stopping.resume(account, now, now)
