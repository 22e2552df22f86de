"""A shop's year, a day at a time. The subscribers and their banks are simulated; all the billing is openlup's."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from random import Random
from typing import Any

import psycopg
from psycopg.types.json import Jsonb

from ..subscription.json_text import dumps

DAYS = 365

_CENTS = {"house-blend": 1190, "espresso": 1350, "single-origin": 1690, "decaf": 1250, "filter-papers": 390}
_COFFEES, _POPULARITY = tuple(_CENTS)[:4], (8, 5, 3, 1)
_CADENCES = ({"cadence_days": 28},) * 3 + ({"cadence": {"unit": "month", "count": 1}}, {"cadence_days": 42})
_BATCH = 1000

Command = dict[str, Any]


class Year:
    def __init__(self, connection: psycopg.Connection[Any], subscribers: int, last_day: datetime, seed: int) -> None:
        self._connection, self._random = connection, Random(seed)
        self._first_day = last_day - timedelta(DAYS - 1)
        #: What subscribers and banks will do, by the day.
        self._plans: dict[int, list[Command]] = defaultdict(list)
        for number in range(1, subscribers + 1):
            self._plan_subscriber(f"{number:05}")

    def _at(self, day: int) -> datetime:
        return self._first_day + timedelta(day)

    def _plan(self, day: int, command: str, subscription_id: str, **arguments: Any) -> None:
        self._plans[day].append(
            {"command": command, "subscription_id": subscription_id, "now": self._at(day), **arguments}
        )

    def _plan_subscriber(self, number: str) -> None:
        random, id = self._random, f"sub-{number}"
        basket = {random.choices(_COFFEES, _POPULARITY)[0]: random.choice((1, 1, 2, 2, 3))}
        if random.random() < 0.2:
            basket["filter-papers"] = 1
        lines = [{"variant_id": name, "qty": qty, "is_addon": name not in _COFFEES} for name, qty in basket.items()]
        terms = {
            "client_ref": f"client-{number}",
            "template": {"currency": "EUR", "region_code": "DE", "lines": lines, **random.choice(_CADENCES)},
            "pricing_snapshot": {"amount_minor": sum(_CENTS[name] * qty for name, qty in basket.items())},
            "payment_method_ref": f"pm-{number}",
            "payment_method_kind": "bank_debit" if random.random() < 0.08 else "card",
        }
        if random.random() < 0.6:
            joined = 0
            self._plan(0, "import_subscription", id, next_cycle_at=self._at(random.randrange(28)), **terms)
        else:
            joined = random.randrange(DAYS)
            self._plan(joined, "create_subscription", id, first_cycle_at=self._at(joined), **terms)
        leaves = joined + 1 + int(random.expovariate(1 / 1500))
        self._plan(leaves, "cancel_subscription", id, reason="too much coffee")
        day = joined
        while (day := day + 1 + int(random.expovariate(1 / 450))) < min(leaves, DAYS):
            self._plan(day, "skip_next_cycle", id, reason="on holiday")

    def _answer(self, day: int, id: str, cycle: int, request: dict[str, Any]) -> None:
        """What the bank makes of one payment request."""
        random, attempt = self._random, request["attempt"]
        if random.random() < (0.07 if attempt == 1 else 0.55):
            is_dead = attempt == 1 and random.random() < 0.1
            self._plan(
                day, "record_payment_failure", id, cycle_number=cycle, attempt=attempt, failed_at=self._at(day),
                reason="card expired" if is_dead else "insufficient funds",
                failure_class="hard_do_not_retry" if is_dead else "soft_retryable",
            )  # fmt: skip
            if is_dead:
                self._plan(day + random.randint(1, 14), "set_payment_method", id, payment_method_ref=f"pm-{id}-{day}")
            return
        paid = day + (random.randint(2, 6) if request["payment_method_kind"] == "bank_debit" else 0)
        reference = f"pay-{id}-{cycle}"
        self._plan(
            paid, "record_payment_success", id, cycle_number=cycle, paid_at=self._at(paid), payment_ref=reference
        )

    def _carry_out_plans(self, day: int) -> None:
        plans = self._plans.pop(day, [])
        for start in range(0, len(plans), _BATCH):
            commands = plans[start : start + _BATCH]
            ((results,),) = self._connection.execute("SELECT openlup.apply(%s)", [Jsonb(commands, dumps)])
            # Some are refused, as in life: a skip while a charge is on its way, a payment after a cancellation.
            for command, result in zip(commands, results, strict=True):
                if command["command"] == "record_payment_failure" and result.get("value", {}).get("status") == "paused":
                    returns = self._random.random() < 0.6
                    ending = "resume_subscription_from_expired_dunning" if returns else "cancel_subscription"
                    self._plan(day + self._random.randint(2, 20), ending, command["subscription_id"])

    def _charge(self, day: int) -> None:
        """Take the payment requests from the outbox, as a shop's worker does."""
        claim = (
            "SELECT lease_token, event_id, subscription_id, cycle_number, payload "
            "FROM openlup.claim_events('{subscription.payment_requested}', %s, '1 hour') ORDER BY subscription_id"
        )
        while events := self._connection.execute(claim, [_BATCH]).fetchall():
            for _, _, id, cycle, request in events:
                self._answer(day, id, cycle, request)
            self._carry_out_plans(day)
            ids = [event[1] for event in events]
            self._connection.execute("SELECT openlup.settle_events(%s, %s::bigint[])", [events[0][0], ids])

    def days(self) -> Iterator[int]:
        """Live through the year, yielding as each day ends."""
        for day in range(DAYS):
            self._carry_out_plans(day)
            more = True
            while more:
                ((more,),) = self._connection.execute("SELECT openlup.run_due(%s) -> 'more'", [self._at(day)])
            self._charge(day)
            yield day
