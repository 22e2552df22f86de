"""One method per command, and the event types. Written by `make generate`: don't edit."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal

from ..subscription import records
from .queries import Operation, Query, command_query
from .results import Json

#: So that a misspelt handler is refused instead of never being called.
EVENT_TYPES = (
    "subscription.cancellation_scheduled",
    "subscription.cancellation_undone",
    "subscription.cancelled",
    "subscription.completed",
    "subscription.completion_scheduled",
    "subscription.created",
    "subscription.cycle_cancelled",
    "subscription.cycle_paid",
    "subscription.cycle_planned",
    "subscription.cycle_skipped",
    "subscription.imported",
    "subscription.next_cycle_at_updated",
    "subscription.one_time_line_added",
    "subscription.one_time_line_removed",
    "subscription.ordered_now",
    "subscription.paused",
    "subscription.payment_failed",
    "subscription.payment_method_updated",
    "subscription.payment_requested",
    "subscription.payment_unapplied",
    "subscription.policy_updated",
    "subscription.pricing_scheduled",
    "subscription.pricing_updated",
    "subscription.renewal_upcoming",
    "subscription.resume_scheduled",
    "subscription.resumed",
    "subscription.retry_scheduled",
    "subscription.skip_undone",
    "subscription.template_updated",
    "subscription.unapplied_payment_resolved",
)


class Commands:
    @Operation
    def add_one_time_line(
        self,
        subscription_id: str,
        line: records.Addon | Mapping[str, Any],
        *,
        now: datetime | None = None,
        idempotency_key: str | None = None,
        expected_next_cycle_at: datetime | None = None,
        expected_template_version: int | None = None,
    ) -> Query[Json]:
        """Add a line, {"variant_id", "qty"}, to the next cycle that opens and no other, while the edit window is
        open.

        If the template has that variant, the quantities add up.
        """
        return command_query(
            "add_one_time_line",
            subscription_id=subscription_id,
            line=line,
            now=now,
            idempotency_key=idempotency_key,
            expected_next_cycle_at=expected_next_cycle_at,
            expected_template_version=expected_template_version,
        )

    @Operation
    def add_permanent_addon(
        self,
        subscription_id: str,
        line: records.Addon | Mapping[str, Any],
        *,
        now: datetime | None = None,
        idempotency_key: str | None = None,
        expected_next_cycle_at: datetime | None = None,
        expected_template_version: int | None = None,
    ) -> Query[Json]:
        """Add a line, {"variant_id", "qty"}, to every later cycle, while the edit window is open."""
        return command_query(
            "add_permanent_addon",
            subscription_id=subscription_id,
            line=line,
            now=now,
            idempotency_key=idempotency_key,
            expected_next_cycle_at=expected_next_cycle_at,
            expected_template_version=expected_template_version,
        )

    @Operation
    def cancel_at_period_end(
        self,
        subscription_id: str,
        *,
        reason: str | None = None,
        now: datetime | None = None,
        idempotency_key: str | None = None,
        expected_next_cycle_at: datetime | None = None,
        expected_template_version: int | None = None,
    ) -> Query[Json]:
        """Cancel at next_cycle_at, in place of that renewal.

        With a failed cycle open the paid period is over, so it cancels at once. With a charge unanswered it waits
        for the answer.
        """
        return command_query(
            "cancel_at_period_end",
            subscription_id=subscription_id,
            reason=reason,
            now=now,
            idempotency_key=idempotency_key,
            expected_next_cycle_at=expected_next_cycle_at,
            expected_template_version=expected_template_version,
        )

    @Operation
    def cancel_subscription(
        self,
        subscription_id: str,
        *,
        reason: str | None = None,
        now: datetime | None = None,
        idempotency_key: str | None = None,
        expected_next_cycle_at: datetime | None = None,
        expected_template_version: int | None = None,
    ) -> Query[Json]:
        """Cancel now, and close the open cycle. A request that no consumer has claimed is withdrawn."""
        return command_query(
            "cancel_subscription",
            subscription_id=subscription_id,
            reason=reason,
            now=now,
            idempotency_key=idempotency_key,
            expected_next_cycle_at=expected_next_cycle_at,
            expected_template_version=expected_template_version,
        )

    @Operation
    def change_cadence(
        self,
        subscription_id: str,
        *,
        cadence_days: int | None = None,
        cadence: records.CalendarCadence | Mapping[str, Any] | None = None,
        now: datetime | None = None,
        idempotency_key: str | None = None,
        expected_next_cycle_at: datetime | None = None,
        expected_template_version: int | None = None,
    ) -> Query[Json]:
        """Set cadence_days or a calendar cadence, while the edit window is open.

        The next date stays; the new cadence counts from it.
        """
        return command_query(
            "change_cadence",
            subscription_id=subscription_id,
            cadence_days=cadence_days,
            cadence=cadence,
            now=now,
            idempotency_key=idempotency_key,
            expected_next_cycle_at=expected_next_cycle_at,
            expected_template_version=expected_template_version,
        )

    @Operation
    def complete_after_cycles(
        self,
        subscription_id: str,
        *,
        paid_cycles: int | None = None,
        now: datetime | None = None,
        idempotency_key: str | None = None,
        expected_next_cycle_at: datetime | None = None,
        expected_template_version: int | None = None,
    ) -> Query[Json]:
        """Complete the subscription when this many cycles have been paid in all. Without a number, lift the limit."""
        return command_query(
            "complete_after_cycles",
            subscription_id=subscription_id,
            paid_cycles=paid_cycles,
            now=now,
            idempotency_key=idempotency_key,
            expected_next_cycle_at=expected_next_cycle_at,
            expected_template_version=expected_template_version,
        )

    @Operation
    def complete_subscription(
        self,
        subscription_id: str,
        *,
        now: datetime | None = None,
        idempotency_key: str | None = None,
        expected_next_cycle_at: datetime | None = None,
        expected_template_version: int | None = None,
    ) -> Query[Json]:
        """End an active subscription for good, and close the open cycle."""
        return command_query(
            "complete_subscription",
            subscription_id=subscription_id,
            now=now,
            idempotency_key=idempotency_key,
            expected_next_cycle_at=expected_next_cycle_at,
            expected_template_version=expected_template_version,
        )

    @Operation
    def create_subscription(
        self,
        subscription_id: str,
        client_ref: str,
        template: records.Template | Mapping[str, Any],
        first_cycle_at: datetime,
        *,
        payment_method_ref: str | None = None,
        payment_method_kind: str | None = None,
        timezone: str | None = None,
        pricing_snapshot: Mapping[str, Any] | None = None,
        policy: str | None = None,
        now: datetime | None = None,
        idempotency_key: str | None = None,
    ) -> Query[Json]:
        """Check out: make a subscription, open its first cycle and request that payment at once.

        To charge nothing until the first date, use start_subscription_later. The same call again is a replay.
        """
        return command_query(
            "create_subscription",
            subscription_id=subscription_id,
            client_ref=client_ref,
            template=template,
            first_cycle_at=first_cycle_at,
            payment_method_ref=payment_method_ref,
            payment_method_kind=payment_method_kind,
            timezone=timezone,
            pricing_snapshot=pricing_snapshot,
            policy=policy,
            now=now,
            idempotency_key=idempotency_key,
        )

    @Operation
    def import_subscription(
        self,
        subscription_id: str,
        client_ref: str,
        template: records.Template | Mapping[str, Any],
        next_cycle_at: datetime,
        *,
        payment_method_ref: str | None = None,
        payment_method_kind: str | None = None,
        timezone: str | None = None,
        pricing_snapshot: Mapping[str, Any] | None = None,
        policy: str | None = None,
        status: Literal["active", "paused", "cancelled", "completed"] | None = None,
        last_cycle_number: int | None = None,
        anchor: datetime | None = None,
        now: datetime | None = None,
        idempotency_key: str | None = None,
    ) -> Query[Json]:
        """Bring in a subscription from another system. Opens no cycle and requests no payment.

        Its earlier cycles count as paid. For a calendar cadence, anchor is any earlier local date of the
        schedule: it tells a next date of 28 February that stands for the 31st from one that stands for the 28th.
        The same call again is a replay.
        """
        return command_query(
            "import_subscription",
            subscription_id=subscription_id,
            client_ref=client_ref,
            template=template,
            next_cycle_at=next_cycle_at,
            payment_method_ref=payment_method_ref,
            payment_method_kind=payment_method_kind,
            timezone=timezone,
            pricing_snapshot=pricing_snapshot,
            policy=policy,
            status=status,
            last_cycle_number=last_cycle_number,
            anchor=anchor,
            now=now,
            idempotency_key=idempotency_key,
        )

    @Operation
    def order_now(
        self,
        subscription_id: str,
        *,
        now: datetime | None = None,
        idempotency_key: str | None = None,
        expected_next_cycle_at: datetime | None = None,
        expected_template_version: int | None = None,
    ) -> Query[Json]:
        """Bring the next cycle forward to now and request its payment. Later dates count from now."""
        return command_query(
            "order_now",
            subscription_id=subscription_id,
            now=now,
            idempotency_key=idempotency_key,
            expected_next_cycle_at=expected_next_cycle_at,
            expected_template_version=expected_template_version,
        )

    @Operation
    def pause_subscription(
        self,
        subscription_id: str,
        *,
        reason: str | None = None,
        now: datetime | None = None,
        idempotency_key: str | None = None,
        expected_next_cycle_at: datetime | None = None,
        expected_template_version: int | None = None,
    ) -> Query[Json]:
        """Pause until resumed. Nothing is requested or delivered meanwhile. It may be laid over a dunning pause."""
        return command_query(
            "pause_subscription",
            subscription_id=subscription_id,
            reason=reason,
            now=now,
            idempotency_key=idempotency_key,
            expected_next_cycle_at=expected_next_cycle_at,
            expected_template_version=expected_template_version,
        )

    @Operation
    def pause_until(
        self,
        subscription_id: str,
        resume_at: datetime,
        *,
        reason: str | None = None,
        now: datetime | None = None,
        idempotency_key: str | None = None,
        expected_next_cycle_at: datetime | None = None,
        expected_template_version: int | None = None,
    ) -> Query[Json]:
        """Pause, and have run_due resume at a date. On a paused subscription, it sets or moves the pause's end."""
        return command_query(
            "pause_until",
            subscription_id=subscription_id,
            resume_at=resume_at,
            reason=reason,
            now=now,
            idempotency_key=idempotency_key,
            expected_next_cycle_at=expected_next_cycle_at,
            expected_template_version=expected_template_version,
        )

    @Operation
    def reactivate_subscription(
        self,
        subscription_id: str,
        *,
        reason: str | None = None,
        now: datetime | None = None,
        idempotency_key: str | None = None,
        expected_next_cycle_at: datetime | None = None,
        expected_template_version: int | None = None,
    ) -> Query[Json]:
        """Win back a cancelled subscription: it bills at its stored date or after the restart lead, whichever is
        later.

        Raises the template version. Refused while a claimed attempt is unanswered. preview gives the date
        beforehand.
        """
        return command_query(
            "reactivate_subscription",
            subscription_id=subscription_id,
            reason=reason,
            now=now,
            idempotency_key=idempotency_key,
            expected_next_cycle_at=expected_next_cycle_at,
            expected_template_version=expected_template_version,
        )

    @Operation
    def record_payment_failure(
        self,
        subscription_id: str,
        cycle_number: int,
        failed_at: datetime,
        reason: str,
        *,
        failure_class: str | None = None,
        attempt: int | None = None,
        now: datetime | None = None,
        idempotency_key: str | None = None,
    ) -> Query[Json]:
        """Answer an attempt with a decline. An automatic attempt uses a rung of the ladder; a manual one uses none.

        Pass the attempt's number, which makes a repeated report a replay. Without it, a failure stamped no later
        than the last is one. A timeout is not a decline: record nothing until the provider has answered.
        """
        return command_query(
            "record_payment_failure",
            subscription_id=subscription_id,
            cycle_number=cycle_number,
            failed_at=failed_at,
            reason=reason,
            failure_class=failure_class,
            attempt=attempt,
            now=now,
            idempotency_key=idempotency_key,
        )

    @Operation
    def record_payment_success(
        self,
        subscription_id: str,
        cycle_number: int,
        paid_at: datetime,
        *,
        recorded_at: datetime | None = None,
        payment_ref: str | None = None,
        now: datetime | None = None,
        idempotency_key: str | None = None,
    ) -> Query[Json]:
        """Mark a cycle paid, and move the next date on by the cadence and the whole days late.

        recorded_at is this command's name for now. The same payment_ref in any cycle, or with none the same cycle
        and paid_at, is a replay. A payment that can't be applied is kept in unapplied_payments, and its refusal
        says "kept": true.
        """
        return command_query(
            "record_payment_success",
            subscription_id=subscription_id,
            cycle_number=cycle_number,
            paid_at=paid_at,
            recorded_at=recorded_at,
            payment_ref=payment_ref,
            now=now,
            idempotency_key=idempotency_key,
        )

    @Operation
    def remove_one_time_line(
        self,
        subscription_id: str,
        variant_id: str,
        *,
        now: datetime | None = None,
        idempotency_key: str | None = None,
        expected_next_cycle_at: datetime | None = None,
        expected_template_version: int | None = None,
    ) -> Query[Json]:
        """Take back a line added by add_one_time_line, while the edit window is open."""
        return command_query(
            "remove_one_time_line",
            subscription_id=subscription_id,
            variant_id=variant_id,
            now=now,
            idempotency_key=idempotency_key,
            expected_next_cycle_at=expected_next_cycle_at,
            expected_template_version=expected_template_version,
        )

    @Operation
    def remove_template_line(
        self,
        subscription_id: str,
        variant_id: str,
        *,
        now: datetime | None = None,
        idempotency_key: str | None = None,
        expected_next_cycle_at: datetime | None = None,
        expected_template_version: int | None = None,
    ) -> Query[Json]:
        """Remove a line, while the edit window is open. The last one can't be removed."""
        return command_query(
            "remove_template_line",
            subscription_id=subscription_id,
            variant_id=variant_id,
            now=now,
            idempotency_key=idempotency_key,
            expected_next_cycle_at=expected_next_cycle_at,
            expected_template_version=expected_template_version,
        )

    @Operation
    def resolve_unapplied_payment(
        self,
        subscription_id: str,
        payment_id: int,
        note: str,
        *,
        now: datetime | None = None,
        idempotency_key: str | None = None,
    ) -> Query[Json]:
        """Say that a kept payment has been dealt with: refunded, or credited. payment_id is unapplied_payments.id.

        It moves no date. Renewals that the payment was holding back go ahead.
        """
        return command_query(
            "resolve_unapplied_payment",
            subscription_id=subscription_id,
            payment_id=payment_id,
            note=note,
            now=now,
            idempotency_key=idempotency_key,
        )

    @Operation
    def resume_subscription(
        self,
        subscription_id: str,
        *,
        now: datetime | None = None,
        idempotency_key: str | None = None,
        expected_next_cycle_at: datetime | None = None,
        expected_template_version: int | None = None,
    ) -> Query[Json]:
        """End a pause. A held attempt is offered again, with the same key; a date now past follows the policy.

        Refused with dunning_recovery_required while the open cycle has run out of retries.
        """
        return command_query(
            "resume_subscription",
            subscription_id=subscription_id,
            now=now,
            idempotency_key=idempotency_key,
            expected_next_cycle_at=expected_next_cycle_at,
            expected_template_version=expected_template_version,
        )

    @Operation
    def resume_subscription_from_expired_dunning(
        self,
        subscription_id: str,
        *,
        payment_method_ref: str | None = None,
        payment_method_kind: str | None = None,
        now: datetime | None = None,
        idempotency_key: str | None = None,
        expected_next_cycle_at: datetime | None = None,
        expected_template_version: int | None = None,
    ) -> Query[Json]:
        """Give up the cycle that ran out of retries, and bill again after the restart lead."""
        return command_query(
            "resume_subscription_from_expired_dunning",
            subscription_id=subscription_id,
            payment_method_ref=payment_method_ref,
            payment_method_kind=payment_method_kind,
            now=now,
            idempotency_key=idempotency_key,
            expected_next_cycle_at=expected_next_cycle_at,
            expected_template_version=expected_template_version,
        )

    @Operation
    def retry_payment_now(
        self,
        subscription_id: str,
        *,
        now: datetime | None = None,
        idempotency_key: str | None = None,
        expected_next_cycle_at: datetime | None = None,
        expected_template_version: int | None = None,
    ) -> Query[Json]:
        """Request the failed cycle's payment again, at once. It uses no rung and moves no scheduled retry."""
        return command_query(
            "retry_payment_now",
            subscription_id=subscription_id,
            now=now,
            idempotency_key=idempotency_key,
            expected_next_cycle_at=expected_next_cycle_at,
            expected_template_version=expected_template_version,
        )

    @Operation
    def schedule_pricing(
        self,
        subscription_id: str,
        pricing_snapshot: Mapping[str, Any],
        effective_at: datetime,
        *,
        now: datetime | None = None,
        idempotency_key: str | None = None,
        expected_next_cycle_at: datetime | None = None,
        expected_template_version: int | None = None,
    ) -> Query[Json]:
        """Set the pricing for cycles from a date on. A second call for the same date replaces the first."""
        return command_query(
            "schedule_pricing",
            subscription_id=subscription_id,
            pricing_snapshot=pricing_snapshot,
            effective_at=effective_at,
            now=now,
            idempotency_key=idempotency_key,
            expected_next_cycle_at=expected_next_cycle_at,
            expected_template_version=expected_template_version,
        )

    @Operation
    def set_line_quantity(
        self,
        subscription_id: str,
        variant_id: str,
        qty: int,
        *,
        now: datetime | None = None,
        idempotency_key: str | None = None,
        expected_next_cycle_at: datetime | None = None,
        expected_template_version: int | None = None,
    ) -> Query[Json]:
        """Set the quantity of a line, while the edit window is open."""
        return command_query(
            "set_line_quantity",
            subscription_id=subscription_id,
            variant_id=variant_id,
            qty=qty,
            now=now,
            idempotency_key=idempotency_key,
            expected_next_cycle_at=expected_next_cycle_at,
            expected_template_version=expected_template_version,
        )

    @Operation
    def set_payment_method(
        self,
        subscription_id: str,
        payment_method_ref: str,
        *,
        payment_method_kind: str | None = None,
        now: datetime | None = None,
        idempotency_key: str | None = None,
        expected_next_cycle_at: datetime | None = None,
        expected_template_version: int | None = None,
    ) -> Query[Json]:
        """Set the method that later attempts use. A failed cycle falls due at once, for the next run_due.

        The method that was hard-declined is not tried again this way; retry_payment_now can try it.
        """
        return command_query(
            "set_payment_method",
            subscription_id=subscription_id,
            payment_method_ref=payment_method_ref,
            payment_method_kind=payment_method_kind,
            now=now,
            idempotency_key=idempotency_key,
            expected_next_cycle_at=expected_next_cycle_at,
            expected_template_version=expected_template_version,
        )

    @Operation
    def set_policy(
        self,
        subscription_id: str,
        policy: str,
        *,
        now: datetime | None = None,
        idempotency_key: str | None = None,
        expected_next_cycle_at: datetime | None = None,
        expected_template_version: int | None = None,
    ) -> Query[Json]:
        """Choose a saved policy, or "default". An open cycle keeps the one that it opened under."""
        return command_query(
            "set_policy",
            subscription_id=subscription_id,
            policy=policy,
            now=now,
            idempotency_key=idempotency_key,
            expected_next_cycle_at=expected_next_cycle_at,
            expected_template_version=expected_template_version,
        )

    @Operation
    def set_pricing(
        self,
        subscription_id: str,
        pricing_snapshot: Mapping[str, Any],
        *,
        now: datetime | None = None,
        idempotency_key: str | None = None,
        expected_next_cycle_at: datetime | None = None,
        expected_template_version: int | None = None,
    ) -> Query[Json]:
        """Set the opaque JSON that is copied onto later cycles. An open cycle keeps its own."""
        return command_query(
            "set_pricing",
            subscription_id=subscription_id,
            pricing_snapshot=pricing_snapshot,
            now=now,
            idempotency_key=idempotency_key,
            expected_next_cycle_at=expected_next_cycle_at,
            expected_template_version=expected_template_version,
        )

    @Operation
    def skip_next_cycle(
        self,
        subscription_id: str,
        *,
        reason: str | None = None,
        now: datetime | None = None,
        idempotency_key: str | None = None,
        expected_next_cycle_at: datetime | None = None,
        expected_template_version: int | None = None,
    ) -> Query[Json]:
        """Move the next date on by whole cadences, until it is after now. A failed cycle closes as skipped.

        Refused with cycle_in_progress while a charge is unanswered.
        """
        return command_query(
            "skip_next_cycle",
            subscription_id=subscription_id,
            reason=reason,
            now=now,
            idempotency_key=idempotency_key,
            expected_next_cycle_at=expected_next_cycle_at,
            expected_template_version=expected_template_version,
        )

    @Operation
    def slide_next_cycle(
        self,
        subscription_id: str,
        new_next_cycle_at: datetime,
        *,
        reason: str | None = None,
        now: datetime | None = None,
        idempotency_key: str | None = None,
        expected_next_cycle_at: datetime | None = None,
        expected_template_version: int | None = None,
    ) -> Query[Json]:
        """Move the next date to any instant in the future; later dates count from it. A failed cycle closes as
        skipped.

        Refused with cycle_in_progress while a charge is unanswered.
        """
        return command_query(
            "slide_next_cycle",
            subscription_id=subscription_id,
            new_next_cycle_at=new_next_cycle_at,
            reason=reason,
            now=now,
            idempotency_key=idempotency_key,
            expected_next_cycle_at=expected_next_cycle_at,
            expected_template_version=expected_template_version,
        )

    @Operation
    def start_subscription_later(
        self,
        subscription_id: str,
        client_ref: str,
        template: records.Template | Mapping[str, Any],
        first_cycle_at: datetime,
        *,
        payment_method_ref: str | None = None,
        payment_method_kind: str | None = None,
        timezone: str | None = None,
        pricing_snapshot: Mapping[str, Any] | None = None,
        policy: str | None = None,
        now: datetime | None = None,
        idempotency_key: str | None = None,
    ) -> Query[Json]:
        """Make a subscription that is first charged at first_cycle_at, by run_due. The same call again is a replay."""
        return command_query(
            "start_subscription_later",
            subscription_id=subscription_id,
            client_ref=client_ref,
            template=template,
            first_cycle_at=first_cycle_at,
            payment_method_ref=payment_method_ref,
            payment_method_kind=payment_method_kind,
            timezone=timezone,
            pricing_snapshot=pricing_snapshot,
            policy=policy,
            now=now,
            idempotency_key=idempotency_key,
        )

    @Operation
    def swap_template_line(
        self,
        subscription_id: str,
        from_variant_id: str,
        to_variant_id: str,
        *,
        now: datetime | None = None,
        idempotency_key: str | None = None,
        expected_next_cycle_at: datetime | None = None,
        expected_template_version: int | None = None,
    ) -> Query[Json]:
        """Replace one variant with another, while the edit window is open."""
        return command_query(
            "swap_template_line",
            subscription_id=subscription_id,
            from_variant_id=from_variant_id,
            to_variant_id=to_variant_id,
            now=now,
            idempotency_key=idempotency_key,
            expected_next_cycle_at=expected_next_cycle_at,
            expected_template_version=expected_template_version,
        )

    @Operation
    def undo_cancel_at_period_end(
        self,
        subscription_id: str,
        *,
        now: datetime | None = None,
        idempotency_key: str | None = None,
        expected_next_cycle_at: datetime | None = None,
        expected_template_version: int | None = None,
    ) -> Query[Json]:
        """Take back cancel_at_period_end, before it has been carried out."""
        return command_query(
            "undo_cancel_at_period_end",
            subscription_id=subscription_id,
            now=now,
            idempotency_key=idempotency_key,
            expected_next_cycle_at=expected_next_cycle_at,
            expected_template_version=expected_template_version,
        )

    @Operation
    def undo_skip(
        self,
        subscription_id: str,
        *,
        now: datetime | None = None,
        idempotency_key: str | None = None,
        expected_next_cycle_at: datetime | None = None,
        expected_template_version: int | None = None,
    ) -> Query[Json]:
        """Bring back the date that the latest skip passed over, if it is still ahead and nothing has moved since."""
        return command_query(
            "undo_skip",
            subscription_id=subscription_id,
            now=now,
            idempotency_key=idempotency_key,
            expected_next_cycle_at=expected_next_cycle_at,
            expected_template_version=expected_template_version,
        )
