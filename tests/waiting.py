"""Waiting for what another thread or process is certain to do."""

import time

#: Seconds. It only turns a hang into a failure.
PATIENCE = 120


def eventually(attempt, *errors, patience=PATIENCE):
    """The first true result of `attempt`, which may raise `errors` meanwhile."""
    deadline = time.monotonic() + patience
    while time.monotonic() < deadline:
        try:
            if result := attempt():
                return result
        except errors:
            if time.monotonic() + 1 > deadline:
                raise
        time.sleep(0.01)
    raise TimeoutError(f"{attempt} never succeeded")
