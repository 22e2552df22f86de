"""The kernel's functions as SQL calls them: arguments as text, one result."""

from collections.abc import Callable
from datetime import datetime
from functools import cache
from typing import Any

from .. import subscription
from ..subscription.codec import InvalidValueError, reader, to_json, without_null
from ..subscription.instants import parse_instant
from ..subscription.json_text import dumps, loads
from ..subscription.results import Refused
from .errors import sql_error

FUNCTIONS: dict[str, Callable[..., Any]] = {
    name: getattr(subscription, name) for name in subscription.__all__ if name.islower()
}

_SQL_TYPES = {datetime: "timestamptz", int: "integer", str: "text", bool: "boolean"}

#: A `find_due_subscriptions` list is the only argument that has a reason to be large.
MOST_JSON_CHARACTERS = 16 * 1024 * 1024


def _is_mutation(hint: Any) -> bool:
    return Refused in getattr(hint, "__args__", ())


def sql_type(hint: Any) -> str:
    return "jsonb" if _is_mutation(hint) else _SQL_TYPES.get(without_null(hint)[0], "jsonb")


@cache
def parameters(name: str) -> tuple[tuple[str, Any, str], ...]:
    """Name, annotation and SQL type. Keyword-only parameters are the store's, and SQL does not get them."""
    function = FUNCTIONS[name]
    code, hints = function.__code__, function.__annotations__
    return tuple((key, hints[key], sql_type(hints[key])) for key in code.co_varnames[: code.co_argcount])


def _argument(name: str, hint: Any, kind: str, value: Any) -> Any:
    if kind == "timestamptz":
        return value and parse_instant(value)  # What a bad instant means is the kernel's to say.
    try:
        if kind == "jsonb" and value is not None:
            if len(value) > MOST_JSON_CHARACTERS:
                raise InvalidValueError(f"must be at most {MOST_JSON_CHARACTERS} characters")
            try:
                value = loads(value)
            except (ValueError, RecursionError):
                raise InvalidValueError("is nested too deeply, or holds a number that is too long") from None
        return reader(hint)(value)
    except InvalidValueError as error:
        raise error.within(name) from None


def call(name: str, *values: Any) -> Any:
    function = FUNCTIONS[name]
    returns = function.__annotations__["return"]
    try:
        result = function(*(_argument(*about, value) for about, value in zip(parameters(name), values, strict=True)))
        return dumps(to_json(result)) if result is not None and sql_type(returns) == "jsonb" else result
    except InvalidValueError as error:
        problem = {"code": error.code, "message": str(error), "field": error.field}
    except OverflowError:
        problem = {"code": "invalid_timestamp", "message": "the resulting instant is out of range"}
    except (ValueError, RecursionError) as error:
        problem = {"code": "invalid_argument", "message": str(error)}
    if _is_mutation(returns):
        return dumps({"ok": False, "error": problem})
    raise sql_error(problem["message"])
