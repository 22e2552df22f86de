"""Sending commands in batches, each a transaction of its own, on several connections at once."""

from collections import deque
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from queue import SimpleQueue
from typing import NamedTuple

from psycopg import errors

from ...subscription.json_text import dumps
from ..connection import Connection
from .rows import Cells, Command

BATCH_ROWS = 1000

# Only the refusals come back in full.
_QUERY = """
SELECT count(*) FILTER (WHERE result @> '{{"value": {{"replayed": false}}}}'),
       coalesce(jsonb_agg(jsonb_build_array(n - 1, result -> 'error')) FILTER (WHERE result -> 'ok' = 'false'), '[]')
FROM jsonb_array_elements(openlup.{function}(%b::text::jsonb)) WITH ORDINALITY results (result, n)
"""


class Entry(NamedTuple):
    line: int
    row: Cells
    command: Command


class Outcome(NamedTuple):
    sent: int
    new: int
    refused: list[tuple[Entry, dict[str, str]]]


def _send(connection: Connection, query: str, batch: Sequence[Entry]) -> Outcome:
    try:
        with connection.transaction():
            ((new, refusals),) = connection.execute(query, [dumps([entry.command for entry in batch])])
    except (errors.DataError, errors.ProgramLimitExceeded, errors.StatementTooComplex) as error:
        # The batch is too big, or has JSON that jsonb can't hold, such as \u0000. Halving it finds the row.
        if len(batch) == 1:
            field = "pricing_snapshot" if "pricing_snapshot" in batch[0].command else "size_constraint"
            refusal = {"code": "", "field": field, "message": f"can't be stored: {error.diag.message_primary}"}
            return Outcome(1, 0, [(batch[0], refusal)])
        middle = len(batch) // 2
        first, second = _send(connection, query, batch[:middle]), _send(connection, query, batch[middle:])
        return Outcome(len(batch), first.new + second.new, first.refused + second.refused)
    return Outcome(len(batch), new, [(batch[position], refusal) for position, refusal in refusals])


def load(connections: Sequence[Connection], entries: Iterable[Entry], dry_run: bool) -> Generator[Outcome, None, None]:
    """The outcome of each batch, in order. The next batches are read while the server works on these."""
    query = _QUERY.format(function="preview" if dry_run else "apply")
    idle: SimpleQueue[Connection] = SimpleQueue()
    for connection in connections:
        idle.put(connection)

    def send(batch: Sequence[Entry]) -> Outcome:
        connection = idle.get()
        try:
            return _send(connection, query, batch)
        finally:
            idle.put(connection)

    under_way: deque[Future[Outcome]] = deque()
    rest, pool = iter(entries), ThreadPoolExecutor(len(connections))
    try:
        while batch := list(islice(rest, BATCH_ROWS)):
            under_way.append(pool.submit(send, batch))
            if len(under_way) > 2 * len(connections):
                yield under_way.popleft().result()
        while under_way:
            yield under_way.popleft().result()
    except BaseException:
        # A batch may be waiting for a lock, and would keep an interrupted import from ending.
        pool.shutdown(wait=False, cancel_futures=True)
        for connection in connections:
            connection.cancel_safe()
        raise
    finally:
        pool.shutdown()
