"""What the store remembers about one subscription, and the only ways to change it."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from ..subscription.codec import to_json
from ..subscription.json_text import dumps
from ..subscription.records import Cycle, Event, Subscription, Template, subscription_event
from ..subscription.results import SubscriptionChange
from ..subscription.retries import is_dunning_ladder_exhausted
from .policy import DEFAULT_POLICY, Policy
from .refusals import RefusalError
from .shifts import Rule, Shift, basis_of


class Journal:
    """What the accounts of one book share: who acts, the saved policies, and new history in its order."""

    __slots__ = ("actor", "events", "policies", "shifts")

    def __init__(self, actor: str, policies: Mapping[str, Policy]) -> None:
        self.actor, self.policies = actor, policies
        #: Each event with its stored key. The kernel's own keys can repeat (slide to B, C, B).
        self.events: list[tuple[Event, str]] = []
        self.shifts: list[Shift] = []


class CycleState:
    """A cycle, with what is remembered of the attempts to collect it."""

    #: The policy that the cycle opened under.
    policy: Policy = DEFAULT_POLICY
    #: The number of the latest attempt, and of the latest that failed. Only the latest can be unanswered.
    attempt = 0
    failed_attempt = 0
    attempt_is_manual = False
    last_failed_at: datetime | None = None
    #: The method that was hard-declined, which no automatic retry may use.
    declined_method_ref: str | None = None
    #: When a try on a new method fell due, ahead of a scheduled retry that still stands.
    extra_try_at: datetime | None = None
    payment_ref: str | None = None
    shifted_by_days: int | None = None
    clamped: bool | None = None
    changed = False

    def __init__(self, cycle: Cycle, place: str | None = None) -> None:
        self.cycle = cycle
        #: Where the database holds the row; None for a cycle that it has not stored yet.
        self.place = place

    def update(self, cycle: Cycle) -> None:
        self.cycle, self.changed = cycle, True

    @property
    def exhausted(self) -> bool:
        return is_dunning_ladder_exhausted(self.cycle, self.policy.ladder)


class ChargeRequest(NamedTuple):
    """The one attempt that has no answer yet."""

    cycle_number: int
    key: str
    answer_by: datetime
    #: A consumer has taken it, so the provider may have charged it.
    claimed: bool = False
    overdue: bool = False


class KeptPayment(NamedTuple):
    id: int
    cycle_number: int
    payment_ref: str | None
    paid_at: datetime
    recorded_at: datetime
    code: str
    #: It is for a cycle that is not marked paid, so another charge could be a second one for the same period.
    blocks_renewal: bool
    resolved_at: datetime | None = None
    note: str | None = None


class Receipt(NamedTuple):
    #: None once erased.
    arguments_digest: str | None
    #: None once pruned.
    result: dict[str, Any] | None


class Account:
    """Exists for any id that a command names, since money can arrive for a subscription that does not."""

    subscription: Subscription
    pricing_snapshot: Any
    exists = False
    #: The database's own note of where the row is and what it held; None when there is no row yet.
    stored: tuple[Any, ...] | None = None
    #: A template whose JSON is at hand, with that JSON.
    spelled: tuple[Template, str] | None = None
    policy_name: str | None = None
    #: "owner" or "dunning". A payment lifts only the second.
    paused_by: str | None = None
    ended_at: datetime | None = None
    end_reason: str | None = None
    last_cycle_number = 0
    paid_cycle_count = 0
    open_cycle: CycleState | None = None
    request: ChargeRequest | None = None
    #: Identifies the arguments that made the subscription, so that they can be told from others later.
    origin_digest: str | None = None
    first_cycle_at: datetime | None = None
    erased = False
    #: Why the stored subscription can't be used. It is then treated as not existing, and its row is left alone.
    damage: str | None = None
    shift_count = 0
    event_count = 0
    held_payments = 0
    due_at: datetime | None = None
    attention: str | None = None

    def __init__(self, subscription_id: str, journal: Journal) -> None:
        self.id, self.journal = subscription_id, journal
        #: In the database: only the open cycle, and those that the commands name.
        self.cycles: dict[int, CycleState] = {}
        self.kept: dict[int, KeptPayment] = {}
        #: Payments on record, by reference; kept ones also by cycle number and instant.
        self.payments: dict[str | tuple[int, datetime], CycleState | KeptPayment] = {}
        #: The terms of each standing arrangement, as JSON, by its name.
        self.arrangements: dict[str, Any] = {}

    @property
    def policy(self) -> Policy:
        return DEFAULT_POLICY if self.policy_name is None else self.journal.policies[self.policy_name]

    @property
    def delivery(self) -> str | None:
        """What the outbox does with the unanswered request: "offer" it, "hold" it, or (None) drop it."""
        if self.request is None or self.open_cycle is None:
            return None
        return "offer" if self.subscription.status == "active" else "hold"

    @property
    def charge_in_flight(self) -> bool:
        """An answer is to be expected: the request has been claimed, or can be."""
        return self.request is not None and (self.request.claimed or self.subscription.status == "active")

    def template_text(self, template: Template) -> str:
        if self.spelled is None or self.spelled[0] is not template:
            self.spelled = template, dumps(to_json(template))
        return self.spelled[1]

    def require_status(self, *allowed: str, code: str = "invalid_transition") -> None:
        if self.subscription.status not in allowed:
            raise RefusalError(code)

    def remember(self, payment: KeptPayment) -> None:
        """Add a kept payment, or replace it with its resolved self."""
        before = self.kept.get(payment.id)
        if payment.blocks_renewal:
            self.held_payments += (payment.resolved_at is None) - (before is not None and before.resolved_at is None)
        self.kept[payment.id] = self.payments[payment.cycle_number, payment.paid_at] = payment
        # One that was kept for damage may have been applied since, and its cycle is then the record of it.
        if payment.payment_ref is not None and not isinstance(self.payments.get(payment.payment_ref), CycleState):
            self.payments[payment.payment_ref] = payment

    def holds_payment_for(self, state: CycleState) -> bool:
        """Whether money for this open cycle came while the subscription was damaged, and is still not dealt with."""
        number = state.cycle.cycle_number
        return self.held_payments > 0 and any(
            kept.cycle_number == number and kept.blocks_renewal and kept.resolved_at is None
            for kept in self.kept.values()
        )

    def emit(self, events: Iterable[Event]) -> None:
        for event in events:
            self.event_count += 1
            self.emit_as(event, self.event_count)

    def emit_as(self, event: Event, serial: int | str) -> str:
        """Store an event under `{id}:{serial}:{type}`. Only the id can hold a colon, so no two keys collide."""
        key = f"{self.id}:{serial}:{event[0][13:]}"
        self.journal.events.append((event, key))
        return key

    def announce(self, kind: str, now: datetime, **payload: Any) -> None:
        """Emit an event that is the store's own."""
        self.emit([subscription_event(self.subscription, kind, "", now, **payload)])

    def accept(self, change: SubscriptionChange) -> None:
        """Take a kernel change that leaves the date alone."""
        if change.subscription.next_cycle_at != self.subscription.next_cycle_at:
            raise AssertionError("a date moves only through Account.move, which audits it")
        self.subscription = change.subscription
        self.emit(change.events)

    def move(self, change: SubscriptionChange, cause: str, rule: Rule, reason: str | None = None) -> None:
        """Take a kernel change, with an audit row if it moved the date."""
        before, after = self.subscription, change.subscription
        if after.next_cycle_at != before.next_cycle_at:
            counted = rule == "cadences"
            self.shift_count += 1
            self.journal.shifts.append(
                Shift(
                    self.id,
                    self.shift_count,
                    cause,
                    rule,
                    before.next_cycle_at,
                    after.next_cycle_at,
                    after.updated_at,
                    self.journal.actor,
                    reason,
                    before.template.cadence_days if counted else None,
                    basis_of(before.template, before) if counted else None,
                )
            )
        self.subscription = after
        self.emit(change.events)
