"""From a row of cells to an import_subscription command, and from a refusal back to the cell."""

import re
from collections.abc import Callable
from datetime import datetime, time
from functools import lru_cache, partial
from typing import Any, NamedTuple

from ...subscription.schedule import wall_clock, zone
from ..terminal import quoted
from . import cells
from .cells import CODE, REFERENCE, CellError
from .columns import LINE_COLUMNS, PRICING, Header, line_column, line_of
from .dates import Reading, read_date, read_zone
from .options import Options

Command = dict[str, Any]
Cells = list[str]

_OF_TEMPLATE = ("cadence_days", "cadence", "currency", "region_code", "edit_window_hours", "size_constraint")
#: These differ from row to row, so remembering what was read would not pay.
_UNIQUE = ("subscription_id", "client_ref", "payment_method_ref", "next_cycle_at")
_MIDNIGHT = time()


class Problem(NamedTuple):
    line: int
    column: str
    problem: str


class RowError(Exception):
    def __init__(self, *problems: tuple[str, str]) -> None:
        #: Our name of each bad column, and what is wrong there.
        self.problems = problems


def _refuse_marked(_: str) -> None:
    raise CellError("was left behind by export. Settle it at the source and export again, or empty this cell")


def _is_filled_in(line: dict[str, Any]) -> bool:
    # A spreadsheet's tick box says FALSE on lines that are not there.
    return bool(line) and line != {"is_addon": False}


class RowReader:
    def __init__(self, header: Header, options: Options) -> None:
        self._header, self._default_zone = header, options.timezone
        whole = partial(cells.read_whole_number, mark=options.decimal)
        date = partial(read_date, order=options.date_order)
        readers: dict[str, Callable[[str], Any]] = {
            "status": cells.read_status, "next_cycle_at": date, "anchor": date, "timezone": read_zone,
            "cadence": cells.read_cadence, "currency": CODE.read, "region_code": CODE.read,
            "pricing_snapshot": cells.read_json, "size_constraint": cells.read_json, "is_addon": cells.read_boolean,
            "not_carried": _refuse_marked,
            **dict.fromkeys(("cadence_days", "last_cycle_number", "edit_window_hours", "qty", "sort_order"), whole),
        }  # fmt: skip
        self._line_numbers = sorted({line[1] for name in header.places if (line := line_of(name))})
        #: For each column: its place, its reader, and the part of the command and the key that take its value.
        self._plan: dict[str, tuple[int, Callable[[str], Any], int, str]] = {}
        for name, place in header.places.items():
            if name.startswith(PRICING):
                part, key = 2, name.removeprefix(PRICING)
            elif line := line_of(name):
                part, key = 3 + self._line_numbers.index(line[1]), line[0]
            else:
                part, key = int(name in _OF_TEMPLATE), name
            read = partial(cells.read_number, mark=options.decimal) if part == 2 else readers.get(key, REFERENCE.read)
            self._plan[name] = place, read if name in _UNIQUE else lru_cache(4096)(read), part, key
        self._untitled = [place for place, title in enumerate(header.titles) if not title]
        self._needed_width = max(header.places.values()) + 1

    def value(self, row: Cells, name: str) -> Any:
        """One cell's value; None if it is empty or the file has no such column. May raise CellError."""
        if name not in self._plan:
            return None
        place, read, _, _ = self._plan[name]
        return read(row[place]) if place < len(row) and row[place].strip() else None

    def _require_shape(self, row: Cells) -> None:
        width = len(self._header.titles)
        if len(row) < self._needed_width:
            raise RowError((self._header.titles[len(row)], f"the row ends after {len(row)} of {width} columns"))
        for place in (*self._untitled, *range(width, len(row))):
            if place < len(row) and row[place].strip():
                problem = f"{quoted(row[place])} is in a column with no name; does a cell before it lack its quotes?"
                raise RowError((f"#{place + 1}", problem))

    def command(self, row: Cells) -> Command:
        if self._untitled or len(row) != len(self._header.titles):
            self._require_shape(row)
        parts: list[dict[str, Any]] = [{"command": "import_subscription"}, {}, {}, *[{} for _ in self._line_numbers]]
        problems = []
        for name, (place, read, part, key) in self._plan.items():
            if (cell := row[place]) and not cell.isspace():
                try:
                    parts[part][key] = read(cell)
                except CellError as error:
                    problems.append((name, f"{quoted(cell)} {error}"))
        if problems:
            raise RowError(*problems)
        command, template, pricing, *lines = parts
        template["lines"] = list(filter(_is_filled_in, lines))
        command["template"] = template
        if pricing:
            snapshot = command.get("pricing_snapshot", {})
            if not isinstance(snapshot, dict) or snapshot.keys() & pricing.keys():
                raise RowError(("pricing_snapshot", f"must be an object with no key that a {PRICING}KEY column gives"))
            command["pricing_snapshot"] = snapshot | pricing
        self._place_in_time(command, row)
        return command

    def instant(self, reading: Reading, zone_name: str | None) -> datetime | None:
        """None if nothing says which zone it is in."""
        moment = datetime.combine(reading.day, reading.clock or _MIDNIGHT)
        if moment.tzinfo:
            return moment
        zone_name = zone_name or self._default_zone
        return moment.replace(tzinfo=zone(zone_name)) if zone_name else None

    def _place_in_time(self, command: Command, row: Cells) -> None:
        zone_name = command.get("timezone") or self._default_zone
        if zone_name:
            command["timezone"] = zone_name
        if "next_cycle_at" not in command:
            problem = "is empty. If this row is a total or a note, delete it"
            raise RowError(("next_cycle_at", problem))
        date = self.instant(command["next_cycle_at"], zone_name)
        # Counted in UTC, a month from 1 March at 00:00+01:00 would end on 28 March.
        if date is None or (not zone_name and date.utcoffset() and "cadence" in command["template"]):
            cause = "has no offset" if date is None else "has an offset, but a calendar cadence needs a zone"
            shown = quoted(row[self._header.places["next_cycle_at"]])
            raise RowError(("next_cycle_at", f"{shown} {cause}; add a timezone column, or use --timezone"))
        command["next_cycle_at"] = date.isoformat()
        if "anchor" in command:
            day, clock = command["anchor"]
            try:
                # A day alone takes the schedule's time: at any other, it would not be a date of that schedule.
                anchor = datetime.combine(day, clock or wall_clock(date, zone_name or "UTC").time())
                command["anchor"] = (wall_clock(anchor, zone_name or "UTC") if anchor.tzinfo else anchor).isoformat()
            except OverflowError:
                raise RowError(("anchor", "can't be worked out so close to the year 1 or 9999")) from None

    def problems(self, line: int, error: RowError) -> list[Problem]:
        return [Problem(line, self._header.title(name), problem) for name, problem in error.problems]

    def refusal(self, line: int, row: Cells, error: dict[str, str]) -> Problem:
        """The server's refusal of a row, in terms of the file."""
        field, message = error.get("field", "subscription_id"), error["message"]
        name = field.removeprefix("template.").partition(".")[0]
        if found := re.fullmatch(r"template\.lines\[(\d+)\]\.(\w+)", field):
            name = line_column(found[2], self._numbers_in_use(row)[int(found[1])])
        elif name == "lines":
            name = "variant_id"
        place = self._header.places.get(name)
        cell = "" if place is None else row[place].strip()
        if error["code"] == "subscription_exists":
            message = "is already in the database with other values, and stays as it is"
        elif message.startswith(field + " "):
            message = message.removeprefix(field + " ")
        return Problem(line, self._header.title(name), f"{quoted(cell)} {message}" if cell else message)

    def _numbers_in_use(self, row: Cells) -> list[int]:
        def is_used(number: int) -> bool:
            values = {name: self.value(row, line_column(name, number)) for name in LINE_COLUMNS}
            return _is_filled_in({name: value for name, value in values.items() if value is not None})

        return list(filter(is_used, self._line_numbers))
