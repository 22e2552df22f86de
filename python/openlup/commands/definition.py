"""How a function becomes a command: its signature is the whole definition."""

from collections.abc import Callable
from datetime import datetime
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple, TypeVar

from ..subscription.codec import Reader, reader
from .arguments import Instant, Ordinal, Reference, SubscriptionId

#: What a command adds to its result. `"replayed": True` says that it changed nothing.
Details = dict[str, Any]
Verb = TypeVar("Verb", bound=Callable[..., Details | None])


class Parameter(NamedTuple):
    name: str
    hint: Any
    required: bool


class Command(NamedTuple):
    name: str
    run: Callable[..., Details | None]
    parameters: tuple[Parameter, ...]
    readers: dict[str, Reader]
    required: frozenset[str]
    needs_subscription: bool
    reads_contents: bool
    takes_money: bool


_COMMANDS: dict[str, Command] = {}

_COMMON = (Parameter("now", Instant, False), Parameter("idempotency_key", Reference | None, False))
_EXPECTATIONS = (
    Parameter("expected_next_cycle_at", Instant | None, False),
    Parameter("expected_template_version", Ordinal | None, False),
)


def command(
    needs_subscription: bool = True, reads_contents: bool = True, can_be_stale: bool = True, takes_money: bool = False
) -> Callable[[Verb], Verb]:
    """Register `function(account, now, ...)`; its further parameters are the command's own arguments.

    It must raise any `RefusalError` before it changes the account. Without `reads_contents`, templates may be
    loaded with nothing but their cadence, and prices not at all. One that `takes_money` runs even on a damaged account.
    """

    def register(function: Verb) -> Verb:
        code = function.__code__
        names = code.co_varnames[2 : code.co_argcount]
        needed = len(names) - len(function.__defaults__ or ())
        parameters = (
            Parameter("subscription_id", SubscriptionId, True),
            *(Parameter(name, function.__annotations__[name], n < needed) for n, name in enumerate(names)),
            *_COMMON,
            *(_EXPECTATIONS if needs_subscription and can_be_stale else ()),
        )
        _COMMANDS[function.__name__] = Command(
            function.__name__,
            function,
            parameters,
            {parameter.name: reader(parameter.hint) for parameter in parameters},
            frozenset(parameter.name for parameter in parameters if parameter.required),
            needs_subscription,
            reads_contents,
            takes_money,
        )
        return function

    return register


def load_verb(name: str) -> None:
    if not (name.isascii() and name.isidentifier() and len(name) < 64):
        return
    path = f"{__package__}.verbs.{name}"
    try:
        import_module(path)
    except ModuleNotFoundError as error:
        if error.name != path:
            raise


def find_command(name: str) -> Command | None:
    if name not in _COMMANDS:
        load_verb(name)
    return _COMMANDS.get(name)


@cache
def all_commands() -> tuple[Command, ...]:
    """Every command, by name. For the build and the tests: the server has no files to list."""
    from pkgutil import iter_modules

    from . import verbs

    found = (find_command(module.name) for module in iter_modules(verbs.__path__))
    return tuple(sorted(filter(None, found), key=lambda entry: entry.name))


class Call(NamedTuple):
    """A command whose arguments have been checked."""

    command: Command
    subscription_id: str
    arguments: dict[str, Any]
    now: datetime | None
    key_digest: str | None
    expected: tuple[datetime | None, int | None] | None
