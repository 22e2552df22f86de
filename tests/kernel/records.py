"""Kernel records for tests."""

from openlup import subscription as kernel


def subscription(next_cycle_at, timezone="UTC", **cadence):
    template = kernel.Template("EUR", "DE", (kernel.Line("beans", 1, 0, False),), **cadence or {"cadence_days": 28})
    return kernel.Subscription(
        "s", "c", "active", template, 1, next_cycle_at, "card", None, timezone, next_cycle_at, next_cycle_at
    )


def cycle_of(subscription):
    return kernel.plan_subscription_cycle(subscription, 1, subscription.next_cycle_at, {}, "s#1").value.cycle
