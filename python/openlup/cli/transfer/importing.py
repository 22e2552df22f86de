"""`import`: look at the whole file, ask about what would be charged, and then load it."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing
from datetime import datetime

import typer

from ..connection import Connection, connect
from ..failure import CommandError, Exit
from ..tables import Format, print_rows
from ..terminal import counted, progress, quoted, say, warn
from .cells import CellError
from .dates import read_zone
from .loading import Entry, load
from .options import Options
from .rows import Problem, RowError, RowReader
from .sheet import Sheet, open_sheet
from .survey import Survey, date_order, survey

_EXAMPLES = 5


def _with_proper_zone(options: Options) -> Options:
    try:
        return options._replace(timezone=options.timezone and read_zone(options.timezone))
    except CellError as error:
        raise CommandError(f"--timezone {quoted(options.timezone or '')} {error}") from None


def _warn_of_charges(connection: Connection, due: dict[str, tuple[int, datetime]]) -> bool:
    """Whether the next run would charge anyone in the file. Those already in the database keep their own dates."""
    query = "SELECT subscription_id FROM openlup.subscriptions WHERE subscription_id = ANY (%b::text[])"
    known = {id for (id,) in connection.execute(query, [list(due)])}
    new = [(id, *place) for id, place in due.items() if id not in known]
    if new:
        examples = [f"  line {line}: {quoted(id)}, due {date.isoformat(' ')}" for id, line, date in new[:_EXAMPLES]]
        if len(new) > _EXAMPLES:
            examples.append(f"  and {len(new) - _EXAMPLES:,} more")
        headline = (
            f"the next renewal run would charge {counted(len(new), 'active subscription')} with a date already past:"
        )
        warn("\n".join([headline, *examples]))
    return bool(new)


def _require_consent() -> None:
    if not (sys.stdin.isatty() and typer.confirm("Load them, to be charged at once?", err=True)):
        raise CommandError(
            "nothing was loaded. Correct those dates, or set their status to paused, or use --allow-past-dates."
        )


def _entries(sheet: Sheet, reader: RowReader, found: Survey, problems: list[Problem]) -> Iterator[Entry]:
    """The rows to send. The others are added to `problems`."""
    for line, row in sheet.rows():
        try:
            if line in found.rivals:
                id = quoted(reader.value(row, "subscription_id"))
                advice = "a subscription takes one row, with variant_id_2 and qty_2 for its second line"
                raise RowError(("subscription_id", f"{id} is also on line {found.rivals[line]}; {advice}"))
            if line not in found.repeats:
                yield Entry(line, row, reader.command(row))
        except RowError as error:
            problems += reader.problems(line, error)


def _sum_up(found: Survey, new: int, problems: list[Problem], dry_run: bool, form: Format) -> None:
    problems.sort(key=lambda problem: problem.line)
    if form != "table":
        print_rows(Problem._fields, problems, form)
    elif problems:
        say("\n".join(f"line {line}, column {column}: {problem}" for line, column, problem in problems))
    bad = len({problem.line for problem in problems})
    counts = {"already there": found.rows - new - bad - len(found.repeats), "repeated": len(found.repeats), "bad": bad}
    others = "".join(f", {count:,} {name}" for name, count in counts.items() if count)
    summary = f"{counted(found.rows, 'row')}: {new:,} {'would be imported' if dry_run else 'imported'}{others}."
    if dry_run:
        summary += " Nothing was written."
    elif bad:
        summary += " Correct the bad rows and run it again."
    say(summary, stderr=form != "table")


def import_file(
    dsn: str, file: str, options: Options, dry_run: bool, allow_past_dates: bool, jobs: int, form: Format
) -> Exit:
    options = _with_proper_zone(options)
    with open_sheet(file, options) as sheet, ExitStack() as stack:
        for title in sheet.header.unused:
            warn(f"column {quoted(title)} is unknown, and is left out")
        if "payment_method_ref" not in sheet.header.places:
            warn("there is no payment_method_ref column, so renewals will wait for set_payment_method")
        connections = [stack.enter_context(connect(dsn)) for _ in range(jobs)]
        ((now, _),) = connections[0].execute("SELECT now(), openlup.preview('[]')")
        reader = RowReader(sheet.header, options._replace(date_order=options.date_order or date_order(sheet)))
        with progress("Checking"):
            found = survey(sheet, reader, now)
        unapproved = _warn_of_charges(connections[0], found.due) and not allow_past_dates
        if unapproved and not dry_run:
            _require_consent()

        new, problems = 0, list[Problem]()
        outcomes = load(connections, _entries(sheet, reader, found, problems), dry_run)
        try:
            with closing(outcomes), progress("Trying" if dry_run else "Loading", found.rows) as advance:
                for outcome in outcomes:
                    new += outcome.new
                    problems += [reader.refusal(entry.line, entry.row, error) for entry, error in outcome.refused]
                    advance(outcome.sent)
        except BaseException:
            if not dry_run:
                warn("the import stopped part way. Run it again to finish: no row is loaded twice.")
            raise
    _sum_up(found, new, problems, dry_run, form)
    return Exit.FINDINGS if problems or (unapproved and dry_run) else Exit.DONE
