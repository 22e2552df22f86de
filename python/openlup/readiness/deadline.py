"""Wait for calls that may never return."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

_current = threading.local()


def seconds_left() -> float:
    """How long the caller will still wait for this thread: for ever, outside `results_within`."""
    deadline: float = getattr(_current, "deadline", math.inf)
    return deadline - time.monotonic()


def results_within(seconds: float, calls: Sequence[Callable[[], object]]) -> dict[int, object]:
    """Run the calls side by side and return, by position, the results of those that ended well in time.

    Side by side, several hung calls cost one timeout between them and starve none of the others.
    """
    results: dict[int, object] = {}

    def attempt(position: int) -> None:
        _current.deadline = time.monotonic() + seconds
        # An exception that left the thread would be printed, and a driver's message can hold a password.
        with suppress(BaseException):
            results[position] = calls[position]()

    # Daemon threads rather than an executor, whose workers are joined when the interpreter exits.
    threads = [
        threading.Thread(target=attempt, args=(position,), name="openlup-schema-probe", daemon=True)
        for position in range(len(calls))
    ]
    for thread in threads:
        thread.start()
    # Starting a thread can take longer than the shortest timeout, so that time is not charged to the calls.
    deadline = time.monotonic() + seconds
    for thread in threads:
        thread.join(max(0.0, deadline - time.monotonic()))
    return results.copy()
