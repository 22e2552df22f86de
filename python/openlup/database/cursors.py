"""Reading a large result in flat memory."""

from collections.abc import Iterator
from typing import Any

from .errors import plpy


def stream(query: str, *parameters: str) -> Iterator[list[Any]]:
    """The values of the query's one column, `row`. Each fetch is also a chance for a cancel to be noticed."""
    server = plpy()
    cursor = server.cursor(server.prepare(query, ["text"] * len(parameters)), parameters)
    while rows := cursor.fetch(1000):
        for row in rows:
            yield row["row"]
    cursor.close()
