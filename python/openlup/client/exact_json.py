"""JSON for the client, in which a fractional number is a Decimal in both directions."""

import json
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from ..subscription import json_text
from ..subscription.codec import to_json

loads = json.JSONDecoder(parse_float=Decimal).decode


def dumps(value: Any) -> str:
    return json_text.dumps(_plain(value))


def _plain(value: Any) -> Any:
    if isinstance(value, str):
        if b"\0" in value.encode():
            raise ValueError(f"PostgreSQL can't store the NUL character in {value[:100]!r}")
        return value
    if isinstance(value, Decimal):
        if not value.is_finite():
            raise ValueError(f"{value} has no JSON form")
        return json_text.Verbatim(str(value))
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return _plain(to_json(value)) if hasattr(value, "_fields") else [_plain(item) for item in value]
    return value
