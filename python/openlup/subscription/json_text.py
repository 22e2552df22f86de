"""JSON text in and out, without ever turning a caller's `19.99` into a float."""

import json
from datetime import datetime
from typing import Any

from .instants import spell


class Verbatim:
    """JSON text that is carried, never interpreted: a fractional number, or a whole stored snapshot."""

    __slots__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Verbatim) and other.text == self.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __repr__(self) -> str:
        return f"Verbatim({self.text!r})"


loads = json.JSONDecoder(parse_float=Verbatim).decode


def dumps(value: Any, sort_keys: bool = False) -> str:
    if type(value) is Verbatim:
        return value.text
    verbatim: list[str] = []

    def spell_other(other: Any) -> str:
        if isinstance(other, datetime):
            return spell(other) if other.tzinfo else other.isoformat()
        if not isinstance(other, Verbatim):
            raise TypeError(f"{type(other).__name__} has no JSON form")
        # PostgreSQL's text never holds a NUL, so no caller's string can be taken for this placeholder.
        verbatim.append(other.text)
        return "\0"

    text = json.JSONEncoder(
        default=spell_other, separators=(",", ":"), sort_keys=sort_keys, check_circular=False, allow_nan=False
    ).encode(value)
    if not verbatim:
        return text
    verbatim.append("")
    return "".join([part + held for part, held in zip(text.split('"\\u0000"'), verbatim, strict=True)])
