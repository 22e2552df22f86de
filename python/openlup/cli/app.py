"""The commands and their options. Each imports its code as it runs, so that none pays for another's libraries."""

from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from .. import __version__
from .failure import CommandError

if TYPE_CHECKING:
    from .tables import Format

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

Dsn = Annotated[
    str,
    Option(help="A libpq connection string or URI. PGHOST and the like fill in the rest.", show_default=False),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Csv = Annotated[bool, Option("--csv", help="Print CSV.")]

_DAY = ["%Y-%m-%d"]


class DateOrder(StrEnum):
    DMY = "dmy"
    MDY = "mdy"
    YMD = "ymd"


class DecimalMark(StrEnum):
    POINT = "point"
    COMMA = "comma"


def _format(json: bool, csv: bool) -> "Format":
    if json and csv:
        raise CommandError("choose --json or --csv, not both")
    return "json" if json else "csv" if csv else "table"


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"openlup {__version__}")
        raise typer.Exit


@app.callback()
def openlup(
    version: Annotated[bool, Option("--version", callback=_print_version, is_eager=True, help="Print it.")] = False,
) -> None:
    """A subscription engine that lives inside PostgreSQL.

    Exit codes: 0 done; 1 something needs a look; 2 bad input; 3 the server failed or refused.
    """


@app.command()
def install(
    pg_config: Annotated[str | None, Option(envvar="PG_CONFIG", help="The server's pg_config.")] = None,
    destdir: Annotated[Path | None, Option(envvar="DESTDIR", help="Stage the files under this folder.")] = None,
) -> None:
    """Copy the extension's files into the PostgreSQL on this machine."""
    from . import setting_up

    setting_up.install(pg_config, destdir)


@app.command()
def migrate(dsn: Dsn = "") -> None:
    """Create or update the extension and its tables in a database. Safe to repeat."""
    from . import setting_up

    setting_up.migrate(dsn)


@app.command()
def demo(
    subscribers: Annotated[int, Option(min=1, max=99_999, help="How many to simulate.")] = 3000,
    report: Annotated[Path | None, Option(dir_okay=False, help="Also write the HTML report here.")] = None,
    psql: Annotated[bool, Option("--psql", help="Then open the data in psql.")] = False,
    save: Annotated[Path | None, Option(dir_okay=False, help="Keep a dump of the data here.")] = None,
    load: Annotated[Path | None, Option(exists=True, dir_okay=False, help="Start from a saved dump.")] = None,
) -> None:
    """Bill a simulated year in a private, throwaway cluster."""
    from .demo import demo

    demo(subscribers, save, load, report, psql)


@app.command()
def doctor(dsn: Dsn = "", json: Json = False, csv: Csv = False) -> None:
    """List what is wrong with the deployment, and how to fix each. Exits with 1 if anything is."""
    from . import queries

    raise typer.Exit(queries.doctor(dsn, _format(json, csv)))


@app.command()
def worker(
    handlers: Annotated[
        str | None, Argument(metavar="[MODULE:HANDLERS]", help="Your handlers, by event type. Without: renewals only.")
    ] = None,
    concurrency: Annotated[int, Option(min=1, max=5000, help="Handlers that run at once.")] = 16,
    renewals: Annotated[bool, Option(help="Turn off where something else, such as pg_cron, runs them.")] = True,
    dsn: Dsn = "",
) -> None:
    """Run the renewals, and deliver events to your handlers, until stopped."""
    from .worker import work

    work(dsn, handlers, concurrency, renewals)


@app.command()
def explain(subscription_id: str, dsn: Dsn = "", json: Json = False, csv: Csv = False) -> None:
    """Tell how a subscription came by each of its dates."""
    from . import queries

    queries.explain(dsn, subscription_id, _format(json, csv))


@app.command()
def verify(dsn: Dsn = "", json: Json = False, csv: Csv = False) -> None:
    """Work out every recorded shift again, and list the discrepancies. Exits with 1 if there are any."""
    from . import queries

    raise typer.Exit(queries.verify(dsn, _format(json, csv)))


@app.command()
def shifts(
    subscription_id: Annotated[str | None, Argument(help="Only this subscription's.")] = None,
    cause: Annotated[str | None, Option(help="Only with this cause, such as payment or skip.")] = None,
    since: Annotated[datetime | None, Option(formats=_DAY, metavar="DAY", help="From this day, in UTC.")] = None,
    until: Annotated[datetime | None, Option(formats=_DAY, metavar="DAY", help="Up to and with this day.")] = None,
    by_day: Annotated[bool, Option("--by-day", help="Totals by day and cause.")] = False,
    limit: Annotated[int | None, Option(min=1, help="At most this many: 50 in a table, else all.")] = None,
    dsn: Dsn = "",
    json: Json = False,
    csv: Csv = False,
) -> None:
    """List the moves of renewal dates, the latest first."""
    from . import queries

    queries.shifts(dsn, subscription_id, cause, since, until, by_day, limit, _format(json, csv))


@app.command()
def forecast(
    since: Annotated[
        datetime | None, Option("--from", formats=_DAY, metavar="DAY", help="The first day, in UTC. Default: now.")
    ] = None,
    days: Annotated[int, Option(min=1, max=3660, help="How far to look.")] = 30,
    dsn: Dsn = "",
    json: Json = False,
    csv: Csv = False,
) -> None:
    """Count the coming renewals and units, by day and variant."""
    from . import queries

    queries.forecast(dsn, since, days, _format(json, csv))


@app.command("import")
def import_(
    file: Annotated[str, Argument(help="A CSV file with a row a subscription, or - for standard input.")],
    dry_run: Annotated[bool, Option("--dry-run", help="Check every row, and write nothing.")] = False,
    timezone: Annotated[str | None, Option(help="The zone of rows that name none, such as Europe/Berlin.")] = None,
    date_order: Annotated[DateOrder | None, Option(case_sensitive=False, help="How to read 01/02/2027.")] = None,
    decimal: Annotated[DecimalMark | None, Option(case_sensitive=False, help="How to read 1.250 or 1,250.")] = None,
    allow_past_dates: Annotated[
        bool, Option("--allow-past-dates", help="Load active rows that the next run will charge.")
    ] = False,
    column: Annotated[
        list[str] | None, Option(metavar="THEIRS=OURS", help="Read a column under another name. Repeatable.")
    ] = None,
    ignore_column: Annotated[list[str] | None, Option(metavar="NAME", help="Leave a column out. Repeatable.")] = None,
    encoding: Annotated[str, Option(help="The file's, such as cp1252 or utf-16.")] = "utf-8",
    jobs: Annotated[int, Option(min=1, max=32, help="Connections that load at once.")] = 2,
    dsn: Dsn = "",
    json: Annotated[bool, Option("--json", help="Print the bad rows as JSON.")] = False,
    csv: Annotated[bool, Option("--csv", help="Print the bad rows as CSV.")] = False,
) -> None:
    """Bring in subscriptions from a CSV file. Charges no one, and is safe to run again."""
    from .transfer.importing import import_file
    from .transfer.options import Options

    options = Options(encoding, timezone, date_order, decimal, column or (), ignore_column or ())
    raise typer.Exit(import_file(dsn, file, options, dry_run, allow_past_dates, jobs, _format(json, csv)))


@app.command()
def export(
    file: Annotated[Path | None, Argument(dir_okay=False, help="Default: standard output.")] = None, dsn: Dsn = ""
) -> None:
    """Write every subscription in the form that import reads. Exits with 1 if some can't be moved as they stand."""
    from .transfer.exporting import export

    raise typer.Exit(export(dsn, file))


@app.command()
def report(
    file: Annotated[Path, Argument(dir_okay=False, help="Where to write it.")] = Path("openlup-report.html"),
    subscription: Annotated[str | None, Option(metavar="ID", help="Add this subscription's timeline.")] = None,
    dsn: Dsn = "",
) -> None:
    """Write one HTML file with charts of shifts, late payments, dunning and coming demand."""
    from .report import write_report

    write_report(dsn, file, subscription)
