"""The worker's loop: settle what has finished, then claim as many events as can start at once.

There is no local queue. An event that waited in one could outlive its lease, or be charged after a pause.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from uuid import UUID

from psycopg import errors

from .clients import AsyncClient
from .delivery import PROCESSED, Route, Verdict, failed, log
from .handlers import Handler
from .records import Event
from .results import Json, RefusedError, unwrap

# Such as a trigger of the application's that refuses one subscription. That must not hold up the others' payments.
_FAULTS_OF_ONE_ROW = (
    errors.DataError,
    errors.IntegrityError,
    errors.RaiseException,
    errors.ExternalRoutineException,
    errors.ProgramLimitExceeded,
)


class Dispatcher:
    def __init__(
        self,
        handlers: Mapping[str, Handler],
        concurrency: int,
        grace: float,
        max_deliveries: int,
        clock: Callable[[], datetime] | None,
    ) -> None:
        self._routes = {kind: Route(each, clock or (lambda: datetime.now(UTC))) for kind, each in handlers.items()}
        self._concurrency, self._grace, self._max_deliveries, self._clock = concurrency, grace, max_deliveries, clock
        self.lease = max((handler.timeout for handler in handlers.values()), default=0) + grace
        #: By subscription.
        self._running: dict[str, tuple[Event, asyncio.Task[None]]] = {}
        #: Verdicts stay here until the database has them, however many connections that takes.
        self._finished: list[tuple[Event, Verdict]] = []
        self.woken = asyncio.Event()
        self.claiming = True
        self.deliveries = 0

    async def run(self, client: AsyncClient, poll_interval: float, until_idle: bool = False) -> None:
        """Returns once everything is settled and `claiming` is off, or with `until_idle` nothing is left to claim."""
        while True:
            self.woken.clear()
            await self._settle(client)
            was_idle = not (self._running or self._finished)
            if self.claiming and await self._claim(client):
                await asyncio.sleep(0)  # Handlers that end at once are then settled together.
            elif was_idle and (until_idle or not self.claiming):
                return
            else:
                with suppress(TimeoutError):
                    async with asyncio.timeout(poll_interval):
                        await self.woken.wait()

    def abandon(self) -> None:
        """Leave what is unsettled to be delivered again when its lease ends."""
        for event, task in self._running.values():
            log.warning("stopping with the handler of %r still running", event.idempotency_key)
            task.cancel()
        for event, verdict in self._finished:
            log.error("stopping with %r unsettled: %r", event.idempotency_key, verdict)

    async def _claim(self, client: AsyncClient) -> bool:
        free = self._concurrency - len(self._running) - len(self._finished)
        if free <= 0 or not self._routes:
            return False
        start_by = asyncio.get_running_loop().time() + self._grace
        lease = timedelta(seconds=self.lease)
        events = await client.claim_events(self._routes, free, lease, self._max_deliveries, notify_if_empty=True)
        for event in events:
            if (busy := self._running.get(event.subscription_id)) is None:
                self._running[event.subscription_id] = event, asyncio.create_task(self._deliver(event, start_by))
            elif busy[0].event_id == event.event_id:
                self._finished.append((event, failed(event, "the handler of an earlier delivery is still running")))
            else:
                self._finished.append((event, Verdict("snooze", delay=timedelta(seconds=1))))
        self.deliveries += len(events)
        return bool(events)

    async def _deliver(self, event: Event, start_by: float) -> None:
        try:
            verdict = await self._routes[event.event_type].deliver(event, start_by)
            self._finished.append((event, verdict))
        finally:
            del self._running[event.subscription_id]
            self.woken.set()

    async def _settle(self, client: AsyncClient) -> None:
        count = len(self._finished)
        await self._record_answers(client, count)
        groups: defaultdict[tuple[UUID, Verdict], list[int]] = defaultdict(list)
        for event, verdict in self._finished[:count]:
            groups[event.lease_token, verdict].append(event.event_id)
        for (token, verdict), ids in groups.items():
            settled = await client.settle_events(token, ids, verdict.outcome, verdict.error, verdict.delay)
            if len(settled) < len(ids):
                log.warning("events %s were no longer leased to this worker", sorted({*ids} - {*settled}))
        del self._finished[:count]

    async def _record_answers(self, client: AsyncClient, count: int) -> None:
        """Payments are recorded whatever has become of their leases. Recording one twice is a replay."""
        places = [n for n, (_, verdict) in enumerate(self._finished[:count]) if verdict.answer]
        batches = [places] if places else []
        for batch in batches:
            clock = {"now": self._clock()} if self._clock else {}
            try:
                results = await client.apply((self._finished[n][1].answer or {}) | clock for n in batch)
            except _FAULTS_OF_ONE_ROW as error:
                if len(batch) > 1:
                    batches += [[n] for n in batch]
                    continue
                results = [{"ok": False, "error": {"code": error.sqlstate, "message": str(error)}}]
            for n, result in zip(batch, results, strict=True):
                event, verdict = self._finished[n]
                self._finished[n] = event, _after_recording(event, verdict, result)


def _after_recording(event: Event, verdict: Verdict, result: Json) -> Verdict:
    try:
        if unwrap(result).get("kept"):
            log.warning("the payment for %r is kept in openlup.unapplied_payments", event.idempotency_key)
    except RefusedError as refusal:
        return failed(event, f"{verdict.answer} was refused: {refusal}")
    return PROCESSED
