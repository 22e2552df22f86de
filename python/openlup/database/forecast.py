"""The forecast of one run of subscriptions, as SQL calls it."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from ..audit.forecasting import Forecast
from ..commands.arguments import TimeZone
from ..commands.book import DAMAGE, Book
from ..subscription.codec import InvalidValueError, reader
from ..subscription.json_text import dumps, loads
from ..subscription.records import Line, WallClock
from .errors import sql_error
from .loading import Rows, cadence_only


def _forecast(window: str) -> Forecast:
    *instants, timezone = loads(window)
    try:
        reader(TimeZone)(timezone)
    except InvalidValueError as error:
        raise sql_error(str(error.within("timezone"))) from None
    start, end, now = map(datetime.fromisoformat, instants)
    return Forecast(start, end, now, timezone)


def _totals(forecast: Forecast) -> list[Iterable[Any]]:
    return [(day.isoformat(), variant, *total) for (day, variant), total in forecast.totals.items()]


def of_schedules(window: str, rows: Rows) -> str:
    """Most subscriptions are no more than a cadence, a date and some lines, and need not be loaded whole."""
    forecast = _forecast(window)
    for cadence, lines, date, anchor, timezone in rows:
        try:
            contents = tuple(Line(line["variant_id"], line["qty"], 0, False) for line in loads(lines))
            start = anchor and WallClock(datetime.fromisoformat(anchor))
            forecast.add_schedule(
                cadence_only(cadence)._replace(lines=contents), datetime.fromisoformat(date), start, timezone
            )
        except DAMAGE:
            continue  # run_due will not renew it either.
    return dumps(_totals(forecast))


def of_accounts(book: Book, window: str) -> Any:
    forecast = _forecast(window)
    for sid, account in book.accounts.items():
        if sid not in book.damaged:
            try:
                forecast.add_account(account)
            except DAMAGE:
                continue
    return _totals(forecast)
