"""The kernel: pure functions over frozen records, with no memory, no I/O and no clock.

Every function in `__all__` is also an IMMUTABLE function in the SQL schema `openlup_kernel`.
"""

from .edits import add_permanent_addon, skip_next_cycle, slide_next_cycle, swap_template_line
from .failure_classes import (
    FAILURE_CLASSES,
    Classification,
    Decision,
    Evidence,
    classify_payment_failure,
    failure_class_decision,
)
from .lifecycle import (
    RESTART_LEAD_DAYS,
    STATUS_TRANSITIONS,
    can_transition_subscription_status,
    cancel_subscription,
    complete_subscription,
    pause_subscription,
    pause_subscription_for_expired_dunning,
    reactivate_subscription,
    resume_subscription,
    resume_subscription_from_expired_dunning,
)
from .payment import Lateness, record_payment_failure, record_payment_success
from .planning import (
    create_initial_subscription_checkout_model,
    edit_cutoff_at,
    find_due_subscriptions,
    is_edit_window_open,
    is_renewal_due,
    plan_subscription_cycle,
)
from .records import Addon, CalendarCadence, Cycle, Event, Line, Subscription, Template
from .results import REFUSAL_CODES, Change, CycleChange, Ok, Refused, SubscriptionChange
from .retries import (
    DEFAULT_CADENCE,
    RetryCadence,
    is_dunning_ladder_exhausted,
    ladder_terminated_by_class,
    max_retry_attempts,
    next_retry_attempt_at,
    should_schedule_retry,
)

__all__ = [
    "DEFAULT_CADENCE",
    "FAILURE_CLASSES",
    "REFUSAL_CODES",
    "RESTART_LEAD_DAYS",
    "STATUS_TRANSITIONS",
    "Addon",
    "CalendarCadence",
    "Change",
    "Classification",
    "Cycle",
    "CycleChange",
    "Decision",
    "Event",
    "Evidence",
    "Lateness",
    "Line",
    "Ok",
    "Refused",
    "RetryCadence",
    "Subscription",
    "SubscriptionChange",
    "Template",
    "add_permanent_addon",
    "can_transition_subscription_status",
    "cancel_subscription",
    "classify_payment_failure",
    "complete_subscription",
    "create_initial_subscription_checkout_model",
    "edit_cutoff_at",
    "failure_class_decision",
    "find_due_subscriptions",
    "is_dunning_ladder_exhausted",
    "is_edit_window_open",
    "is_renewal_due",
    "ladder_terminated_by_class",
    "max_retry_attempts",
    "next_retry_attempt_at",
    "pause_subscription",
    "pause_subscription_for_expired_dunning",
    "plan_subscription_cycle",
    "reactivate_subscription",
    "record_payment_failure",
    "record_payment_success",
    "resume_subscription",
    "resume_subscription_from_expired_dunning",
    "should_schedule_retry",
    "skip_next_cycle",
    "slide_next_cycle",
    "swap_template_line",
]
