"""A schema probe over a psycopg connection, which is described here and never imported."""

import math
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Generic, Protocol, TypeVar

from .catalog import is_refusal, observe_schema
from .deadline import seconds_left
from .schema import SchemaProbe
from .shapes import Record

# libpq's PQTRANS_IDLE and PQTRANS_INTRANS: neither busy, failed nor closed.
_USABLE_STATUSES = (0, 2)

# The probe gives up at this share of its time, to have rolled back before its caller stops waiting.
_WORKING_SHARE = 0.8


class Connection(Protocol):
    """The part of a synchronous `psycopg.Connection` that the probe uses."""

    @property
    def info(self) -> Any: ...

    def cursor(self, *, row_factory: Any) -> Any: ...

    def transaction(self, *, force_rollback: bool) -> AbstractContextManager[object]: ...


ConnectionT = TypeVar("ConnectionT", bound=Connection)


def create_schema_probe(
    connection: ConnectionT, read_version: Callable[[ConnectionT], str | None], *, database: str | None = None
) -> SchemaProbe:
    """A probe that reads the catalog through `connection`.

    `read_version(connection)` returns the schema version, or None if there is none; a missing or forbidden
    version table counts as None. `database` is the name to report, by default `current_database()`.

    Everything runs read-only in a transaction or savepoint that is rolled back. Under `check_readiness` a
    blocked statement is cancelled in time for that. Only a stalled network or a `read_version` stuck in
    Python can outlast the check; close the connection then.
    """
    return _ConnectionProbe(connection, read_version, database)


class _ConnectionProbe(Generic[ConnectionT]):
    def __init__(
        self, connection: ConnectionT, read_version: Callable[[ConnectionT], str | None], database: str | None
    ) -> None:
        self._connection = connection
        self._read_version = read_version
        self._database = database
        # Savepoints nest, so two observations cannot share the connection at once.
        self._turn = threading.Lock()

    def observe(self, requirement: Record, /) -> dict[str, Any]:
        allowed = seconds_left()
        reserve = allowed * (1 - _WORKING_SHARE) if allowed < math.inf else 0.0

        def working_seconds() -> float:
            if (seconds := seconds_left() - reserve) <= 0:
                raise TimeoutError("the schema probe ran out of time")
            return seconds

        def run(sql: str, params: list[str]) -> Any:
            working_seconds()
            with self._connection.transaction(force_rollback=True):
                return self._value(sql, params)

        with self._turn:
            seconds = working_seconds()
            # A savepoint that fails to open still counts as open in psycopg, which then forbids rollback().
            if self._connection.info.transaction_status not in _USABLE_STATUSES:
                raise ConnectionError("the connection is busy, closed or in a failed transaction")
            with self._connection.transaction(force_rollback=True):
                self._set_locally("transaction_read_only", "on")
                if seconds < math.inf:
                    self._set_locally("statement_timeout", str(math.ceil(seconds * 1000)))
                return observe_schema(requirement, run, version=self._version(), database=self._database)

    def _version(self) -> str | None:
        try:
            with self._connection.transaction(force_rollback=True):
                return self._read_version(self._connection)
        except Exception as error:
            # Before the first migration there is no version table, and the absent objects are worth listing.
            if is_refusal(error):
                return None
            raise

    def _set_locally(self, setting: str, value: str) -> None:
        self._value("select pg_catalog.set_config(%s, %s, true)", [setting, value])

    def _value(self, sql: str, params: list[str]) -> Any:
        # Its own row factory, as the caller's may make anything; unprepared, to leave nothing in the session.
        with self._connection.cursor(row_factory=lambda _cursor: tuple) as cursor:
            return cursor.execute(sql, params, prepare=False).fetchone()[0]
