"""The `openlup` command."""

import io
import signal
import sys
from collections.abc import Sequence
from types import FrameType

from .app import app
from .failure import CommandError, Exit


def run(arguments: Sequence[str] | None = None) -> None:
    """Run one command. It always ends in SystemExit."""
    try:
        app(arguments, prog_name="openlup")
    except (CommandError, OSError) as error:
        from .terminal import warn

        warn(str(error), label="error")
        sys.exit(error.code if isinstance(error, CommandError) else Exit.BAD_INPUT)


def _unwind(number: int, _: FrameType | None) -> None:
    sys.exit(128 + number)


def main() -> None:
    # By default these signals skip every `finally`, which would leave the demo's server running.
    for number in signal.Signals:
        if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, _unwind)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # What is piped or saved must not depend on the locale. The csv module writes its own line ends.
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    run()
