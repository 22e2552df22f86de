"""What must be known about the whole file before any of it is written."""

from datetime import datetime, timedelta
from typing import NamedTuple

from .cells import CellError
from .dates import OrderEvidence
from .rows import RowReader
from .sheet import Sheet


class Survey(NamedTuple):
    rows: int
    #: Lines that only repeat an earlier one.
    repeats: set[int]
    #: Lines that share an id but differ, each with one of the others. Nothing says which is right.
    rivals: dict[int, int]
    #: The line and date of each active subscription that is already due, by its id.
    due: dict[str, tuple[int, datetime]]


def date_order(sheet: Sheet) -> str | None:
    header, evidence = sheet.header, OrderEvidence()
    columns = [
        (header.places[name], header.title(name)) for name in ("next_cycle_at", "anchor") if name in header.places
    ]
    for line, row in sheet.rows():
        for place, title in columns:
            if place < len(row) and row[place]:
                evidence.note(row[place], line, title)
    return evidence.settled()


def survey(sheet: Sheet, reader: RowReader, now: datetime) -> Survey:
    first_seen: dict[str, tuple[int, int]] = {}
    due: dict[str, tuple[int, datetime]] = {}
    rows, repeats, rivals = 0, set(), {}
    # Any later day is still to come in every zone, which spares most rows the arithmetic.
    last_possible_day = now.date() + timedelta(1)
    for line, row in sheet.rows():
        rows += 1
        try:
            if (id := reader.value(row, "subscription_id")) is None:
                continue
            contents = hash(tuple(row))
            first_line, first_contents = first_seen.setdefault(id, (line, contents))
            if first_contents != contents:
                rivals[line] = first_line
                rivals.setdefault(first_line, line)
                due.pop(id, None)
            elif first_line != line:
                repeats.add(line)
            elif (reading := reader.value(row, "next_cycle_at")) and reading.day <= last_possible_day:
                date = reader.instant(reading, reader.value(row, "timezone"))
                if date is not None and date <= now and reader.value(row, "status") in (None, "active"):
                    due[id] = line, date
        except CellError:
            continue  # The cell keeps its row out, and is reported when the rows are loaded.
    return Survey(rows, repeats, rivals, due)
