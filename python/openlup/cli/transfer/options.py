"""What the user says about a file that the file can't say for itself."""

from collections.abc import Sequence
from typing import NamedTuple


class Options(NamedTuple):
    encoding: str = "utf-8"
    timezone: str | None = None
    #: "dmy", "mdy" or "ymd".
    date_order: str | None = None
    #: "point" or "comma".
    decimal: str | None = None
    #: Each is THEIRS=OURS.
    renamed: Sequence[str] = ()
    ignored: Sequence[str] = ()
