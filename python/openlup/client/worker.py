"""The worker: its connections, its schedule of renewals, and how it starts and stops."""

import asyncio
import random
import signal
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from functools import partial
from typing import Any
from uuid import uuid4

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from .clients import AsyncClient, Client
from .composition import check_worker
from .delivery import log
from .dispatch import Dispatcher
from .handlers import LONGEST_TIMEOUT, Handler
from .results import NotReadyError

# Left to the system, a connection to a server that has vanished hangs for a quarter of an hour or more.
_CONNECTION_DEFAULTS: dict[str, Any] = {
    "fallback_application_name": "openlup worker",
    "connect_timeout": 10,
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "keepalives_count": 3,
    "tcp_user_timeout": 60_000,
}

_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 10


class Worker:
    """Delivers events to `handlers`, by event type, and runs the renewals. Any number can run at once.

    Times are in seconds.

    - `concurrency`: how many handlers run at once, each for a different subscription.
    - `renew_every`: the pause between renewal runs; None leaves them to something else, such as pg_cron.
    - `poll_interval`: how often to look for events that no NOTIFY announces, such as retries.
    - `grace`: a lease is the longest handler timeout and this much more.
    - `max_deliveries`: how many failed deliveries make a dead letter.
    - `clock`: the time for renewals and for recorded payments, in simulations. Leases use the server's.
    """

    def __init__(
        self,
        conninfo: str = "",
        handlers: Mapping[str, Handler] | None = None,
        *,
        concurrency: int = 16,
        renew_every: float | None = 10,
        poll_interval: float = 1,
        grace: float = 60,
        max_deliveries: int = 20,
        clock: Callable[[], datetime] | None = None,
    ) -> None:
        handlers = {} if handlers is None else handlers
        if not (isinstance(handlers, Mapping) and all(isinstance(each, Handler) for each in handlers.values())):
            raise TypeError("handlers must map each event type to an openlup.client.Handler")
        for name, count in (("concurrency", concurrency), ("max_deliveries", max_deliveries)):
            if not (isinstance(count, int) and 1 <= count <= 5000):
                raise ValueError(f"{name} must be a whole number from 1 to 5000")
        for name, seconds in (("renew_every", renew_every), ("poll_interval", poll_interval), ("grace", grace)):
            if seconds is not None and not 0 < seconds <= LONGEST_TIMEOUT:
                raise ValueError(f"{name} must be a number of seconds, above 0 and up to {LONGEST_TIMEOUT}")
        self._conninfo = make_conninfo("", **_CONNECTION_DEFAULTS | conninfo_to_dict(conninfo))
        self._handlers = dict(handlers)
        self._renew_every, self._poll_interval, self._clock = renew_every, poll_interval, clock
        self._new_dispatcher = partial(Dispatcher, self._handlers, concurrency, grace, max_deliveries, clock)
        self._checked = False
        self._stops = 0
        self._on_stop: Callable[[], object] = lambda: None

    def run(self) -> None:
        """Work until SIGTERM, SIGINT or `stop()`. Raises NotReadyError, or psycopg's error, if it can't start."""
        numbers = (signal.SIGTERM, signal.SIGINT) if threading.current_thread() is threading.main_thread() else ()
        before = {number: signal.signal(number, lambda *_: self.stop()) for number in numbers}
        try:
            asyncio.run(self.serve())
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def run_until_idle(self) -> int:
        """Run renewals and deliver events until neither has anything to do now. Returns the number of deliveries.

        For tests, demos and one-off jobs: a retry that is not due yet is left, and a database error is raised.
        """
        return asyncio.run(self._until_idle())

    def stop(self) -> None:
        """Claim no more, and finish what has started. A second call gives up on that. Safe from any thread."""
        self._stops += 1
        with suppress(RuntimeError):  # The loop has closed.
            self._on_stop()

    async def serve(self) -> None:
        """`run`, in an event loop of your own. It handles no signal: call `stop()`."""
        loop, told = asyncio.get_running_loop(), asyncio.Event()
        self._on_stop = lambda: loop.call_soon_threadsafe(told.set)

        async def stopped(times: int) -> None:
            while self._stops < times:
                await told.wait()
                told.clear()

        await asyncio.to_thread(self._require_ready)
        dispatcher = self._new_dispatcher()
        log.info("started, handling %s", ", ".join(self._handlers) or "no events")
        jobs: dict[str, Callable[[AsyncClient], Awaitable[None]]] = {}
        if self._handlers:
            jobs["delivery"] = lambda client: dispatcher.run(client, self._poll_interval)
            jobs["listening"] = lambda client: self._listen(client, dispatcher.woken)
        if pause := self._renew_every:
            jobs["renewal"] = lambda client: self._keep_renewing(client, pause)
        tasks = {name: asyncio.create_task(self._reconnecting(name, job)) for name, job in jobs.items()}
        try:
            tasks["stop"] = asyncio.create_task(stopped(1))
            await asyncio.wait(tasks.values(), return_when=asyncio.FIRST_COMPLETED)
            log.info("stopping")
            dispatcher.claiming = False
            dispatcher.woken.set()
            for name in tasks.keys() - {"delivery"}:
                tasks[name].cancel()
            if "delivery" in tasks:
                tasks["second stop"] = asyncio.create_task(stopped(2))
                ends = tasks["delivery"], tasks["second stop"]
                await asyncio.wait(ends, timeout=dispatcher.lease, return_when=asyncio.FIRST_COMPLETED)
        finally:
            dispatcher.abandon()
            for task in tasks.values():
                task.cancel()
            endings = await asyncio.gather(*tasks.values(), return_exceptions=True)
        for ending in endings:
            if isinstance(ending, Exception):
                raise ending
        log.info("stopped")

    def _require_ready(self) -> None:
        if self._checked:
            return
        with psycopg.connect(self._conninfo, autocommit=True, prepare_threshold=None) as connection:
            report = check_worker(connection, self._handlers)
            if report.state != "ready":
                raise NotReadyError(report)
            # It settles nothing, but fails now for a role without access and on a standby.
            Client(connection).settle_events(uuid4(), [])
        self._checked = True

    @asynccontextmanager
    async def _client(self) -> AsyncIterator[AsyncClient]:
        # Nothing is prepared, so that a pooler in transaction mode can stand between.
        connection = await psycopg.AsyncConnection.connect(self._conninfo, autocommit=True, prepare_threshold=None)
        try:
            yield AsyncClient(connection)
        finally:
            await connection.close()

    async def _reconnecting(self, name: str, job: Callable[[AsyncClient], Awaitable[None]]) -> None:
        pause, loop = _FIRST_PAUSE, asyncio.get_running_loop()
        while True:
            began = loop.time()
            try:
                async with self._client() as client:
                    return await job(client)
            except psycopg.Error as error:
                pause = _FIRST_PAUSE if loop.time() - began > 2 * _LONGEST_PAUSE else min(2 * pause, _LONGEST_PAUSE)
                log.warning("%s failed, and will reconnect: %s", name, error)
                await asyncio.sleep(random.uniform(pause / 2, pause))

    async def _listen(self, client: AsyncClient, woken: asyncio.Event) -> None:
        await client.connection.execute("listen openlup_events")
        woken.set()  # For what was announced while nobody listened.
        async for _ in client.connection.notifies():
            woken.set()

    async def _renew(self, client: AsyncClient) -> None:
        more = True
        while more:
            counts = await client.run_due(self._clock and self._clock())
            more = counts.pop("more")
            if any(counts.values()):
                (log.warning if counts["set_aside"] else log.info)("renewals: %s", counts)

    async def _keep_renewing(self, client: AsyncClient, pause: float) -> None:
        while True:
            await self._renew(client)
            await asyncio.sleep(pause)

    async def _until_idle(self) -> int:
        await asyncio.to_thread(self._require_ready)
        dispatcher = self._new_dispatcher()
        try:
            async with self._client() as client:
                before = None
                while before != dispatcher.deliveries:  # An answer can make something else due.
                    before = dispatcher.deliveries
                    if self._renew_every:
                        await self._renew(client)
                    await dispatcher.run(client, self._poll_interval, until_idle=True)
        finally:
            dispatcher.abandon()
        return dispatcher.deliveries
