"""A validator interface modelled on Standard Schema, so that payloads can be checked with any library.

Everything is structural: a validator and its results need only the attributes named here. `Valid`,
`Invalid` and `Issue` are ready-made results for an adapter to return.
"""

from collections.abc import Awaitable, Hashable, Sequence
from dataclasses import dataclass
from typing import Generic, Literal, Protocol, TypeVar, cast, runtime_checkable

__all__ = [
    "Failure",
    "Invalid",
    "Issue",
    "IssueLike",
    "StandardSchema",
    "Success",
    "Valid",
    "validate",
]

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class IssueLike(Protocol):
    @property
    def message(self) -> str: ...

    @property
    def path(self) -> Sequence[Hashable] | None:
        """The keys and indexes that lead to the fault; empty or None for the value as a whole."""


class Success(Protocol[T_co]):
    @property
    def value(self) -> T_co: ...


class Failure(Protocol):
    @property
    def issues(self) -> Sequence[IssueLike]: ...


@runtime_checkable
class StandardSchema(Protocol[T_co]):
    @property
    def version(self) -> Literal[1]:
        """The version of this interface, not of the library behind it."""

    @property
    def vendor(self) -> str:
        """The name of the library behind it."""

    def validate(self, value: object, /) -> Success[T_co] | Failure | Awaitable[Success[T_co] | Failure]:
        """Return the accepted value, which may be converted, or the issues. Bad input does not raise."""


@dataclass(frozen=True, slots=True)
class Issue:
    message: str
    path: tuple[Hashable, ...] = ()


@dataclass(frozen=True)
class Valid(Generic[T_co]):
    value: T_co


@dataclass(frozen=True, slots=True)
class Invalid:
    issues: tuple[Issue, ...]


async def validate(schema: StandardSchema[T], value: object) -> Valid[T] | Invalid:
    """Run a validator of either kind, sync or async, and return its result as `Valid` or `Invalid`.

    A result whose `issues` is not None is a failure, even if they are empty or it also has a `value`.
    """
    if schema.version != 1:
        raise TypeError(f"the {schema.vendor} validator has interface version {schema.version!r}, not 1")
    result = schema.validate(value)
    if isinstance(result, Awaitable):
        result = await result
    issues: Sequence[IssueLike] | None = getattr(result, "issues", None)
    if issues is not None:
        return Invalid(tuple(Issue(issue.message, tuple(issue.path or ())) for issue in issues))
    if not hasattr(result, "value"):
        raise TypeError(f"the {schema.vendor} validator returned neither a value nor issues")
    return Valid(cast(Success[T], result).value)
