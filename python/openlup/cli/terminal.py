"""Talking to a person. Results go to standard output, and all else to standard error."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.text import Text

# Control characters, line separators, and the marks that reorder text on the screen.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def inert(text: str) -> str:
    """`text` with each character that a terminal would act on spelled out."""
    return _ACTIVE.sub(lambda found: ascii(found[0])[1:-1], text)


def quoted(value: str) -> str:
    """A user's value, short enough to stand in a message."""
    return f'"{inert(value if len(value) <= 60 else value[:57] + "...")}"'


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def console(stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    # A pipe has no width to wrap at.
    width = None if stream.isatty() else 100_000
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def inert_lines(message: str) -> str:
    return "\n".join(map(inert, message.split("\n")))


def say(message: str = "", style: str = "", stderr: bool = False) -> None:
    console(stderr).print(Text(inert_lines(message), style), soft_wrap=True)


def warn(message: str, label: str = "warning") -> None:
    style = "bold red" if label == "error" else "bold yellow"
    console(stderr=True).print(Text.assemble((f"{label}: ", style), inert_lines(message)), soft_wrap=True)


@contextmanager
def progress(title: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """A bar, where someone is watching. Yields the function that moves it on."""
    columns = [*Progress.get_default_columns(), *([MofNCompleteColumn()] if total else [])]
    with Progress(
        *columns, console=console(stderr=True), transient=True, redirect_stdout=False, disable=not sys.stderr.isatty()
    ) as bar:
        task = bar.add_task(title, total=total)
        yield lambda steps: bar.advance(task, steps)
