"""The load's own time, in which years pass in minutes."""

from datetime import timedelta
from threading import Lock

from tests.shop import at


class Clock:
    """No two readings are equal, so they also say which of two things the load did first."""

    def __init__(self):
        self._now, self._lock = at("01-25"), Lock()

    def read(self, advance=timedelta(microseconds=1)):
        with self._lock:
            self._now += advance
            return self._now
