"""SQL errors raised from Python."""

from functools import cache
from importlib import import_module
from typing import Any

INVALID_PARAMETER = "22023"


def plpy() -> Any:
    """The server's module. Outside the server there is none, and the build still imports this package."""
    return import_module("plpy")


@cache
def _error_type() -> Any:
    # PL/Python starts every message with the exception's name, and omits the module only for built-ins.
    return type("openlup", (plpy().Error,), {"__module__": "builtins"})


def sql_error(message: str, sqlstate: str = INVALID_PARAMETER) -> Exception:
    error = _error_type()(message)
    error.sqlstate = sqlstate
    return error  # type: ignore[no-any-return]
