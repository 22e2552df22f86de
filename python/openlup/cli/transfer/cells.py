"""From what people type in a cell to the value that they mean. Whether that value is allowed is the server's say."""

import re
from collections.abc import Callable
from decimal import Decimal
from json import JSONDecodeError
from typing import Any
from unicodedata import normalize

from ...subscription.json_text import Verbatim, dumps, loads
from ..spreadsheet import is_at_risk


class CellError(ValueError):
    """Its message follows the cell's value: "abc" is not a number."""


def _keyword(cell: str) -> str:
    return " ".join(normalize("NFKC", cell).casefold().split()).removesuffix(".")


class Text:
    """Text that is tidied as it is read, unless an apostrophe says that it is meant as it stands."""

    # What a spreadsheet leaves of a formula that failed, or of a long number.
    _RUINED = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!|#+)|\d([.,]\d+)?E\+\d\d")

    def __init__(self, tidy: Callable[[str], str]) -> None:
        self._tidy = tidy

    def _needs_guard(self, text: str) -> bool:
        return is_at_risk(text) or self._tidy(text) != text

    def write(self, text: str | None) -> str | None:
        return "'" + text if text and self._needs_guard(text) else text

    def read(self, cell: str) -> str:
        if "\0" in cell:
            raise CellError("has a NUL character, which PostgreSQL can't store")
        if cell[0] == "'" and self._needs_guard(cell[1:]):
            return cell[1:]
        text = self._tidy(cell)
        if not text[:1].isalpha() and self._RUINED.fullmatch(text):
            raise CellError("is what a spreadsheet left of the real value; format the column as text and fill it again")
        return text


def _tidy_reference(text: str) -> str:
    return (text if text.isascii() else normalize("NFC", text).replace("\xa0", " ")).strip()


REFERENCE = Text(_tidy_reference)
#: A currency or a region.
CODE = Text(lambda text: _keyword(text).upper())
_JSON = Text(str.strip)


def read_status(cell: str) -> str:
    word = _keyword(cell)
    return {"canceled": "cancelled", "complete": "completed"}.get(word, word)


def read_boolean(cell: str) -> bool:
    word = _keyword(cell)
    if word not in ("true", "t", "yes", "y", "1", "false", "f", "no", "n", "0"):
        raise CellError("is not true or false")
    return word[0] in "ty1"


_NAMED_CADENCES = {
    "daily": "1 day", "weekly": "1 week", "fortnightly": "2 weeks", "monthly": "1 month", "quarterly": "3 months",
    "yearly": "1 year", "annual": "1 year", "annually": "1 year",
}  # fmt: skip


def read_cadence(cell: str) -> dict[str, Any]:
    word = _keyword(cell)
    found = re.fullmatch(r"(?:every )?(?:(\d{1,9})[ -]?)?(day|week|month|year)s?", _NAMED_CADENCES.get(word, word))
    if not found:
        raise CellError("is not a cadence such as monthly, 2 weeks or 3 months")
    return {"unit": found[2], "count": int(found[1] or 1)}


def write_json(text: str | None) -> str | None:
    return _JSON.write(text)


def read_json(cell: str) -> Any:
    try:
        value = loads(_JSON.read(cell))
        # NaN and Infinity get past Python's parser, and a NUL would be taken for the place of another row's number.
        dumps([value, Verbatim("0")])
    except JSONDecodeError as error:
        raise CellError(f'is not JSON such as {{"amount": 19.90}}: {error.msg} at character {error.pos + 1}') from None
    except CellError:
        raise
    except (ValueError, RecursionError):
        raise CellError("is not JSON that can be stored") from None
    return value


_NUMBERS = {
    mark: re.compile(
        rf"([+-]?(?:\d+|[1-9]\d{{0,2}}(?:[{groups}]\d{{3}})+(?!.*e)))(?:[{point}](\d+))?(e[+-]?\d\d?)?", re.ASCII
    )
    for mark, point, groups in (("point", ".", ", '"), ("comma", ",", ". '"))
}


def _read_decimal(cell: str, mark: str | None) -> Decimal:
    text = normalize("NFKC", cell).strip().lower()
    readings = [
        Decimal(re.sub(r"[.,' ]", "", found[1]) + (f".{found[2]}" if found[2] else "") + (found[3] or ""))
        for name, pattern in _NUMBERS.items()
        if mark in (None, name) and len(text) < 100 and (found := pattern.fullmatch(text))
    ]
    if not readings:
        raise CellError("is not a number" + (f" with a decimal {mark}" if mark else ""))
    if readings[0] != readings[-1]:
        raise CellError(f"could be {readings[0]} or {readings[1]}; settle it with --decimal point or --decimal comma")
    return readings[0]


def read_number(cell: str, mark: str | None) -> Verbatim:
    return Verbatim(format(_read_decimal(cell, mark), "f"))


def read_whole_number(cell: str, mark: str | None) -> int:
    number = _read_decimal(cell, mark)
    if number != int(number):
        raise CellError("is not a whole number")
    return int(number)
