"""What a readiness check returns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal, Self

State = Literal["ready", "unsatisfied", "unknown"]


class Code(StrEnum):
    ENV_MISSING = "OPENLUP_E_ENV_MISSING"
    EVENT_DUPLICATE = "OPENLUP_E_EVENT_DUPLICATE"
    EVENT_UNHANDLED = "OPENLUP_E_EVENT_UNHANDLED"
    PORT_MISSING = "OPENLUP_E_PORT_MISSING"
    SCHEDULE_UNBOUND = "OPENLUP_E_SCHEDULE_UNBOUND"
    SCHEMA_BEHIND = "OPENLUP_E_SCHEMA_BEHIND"
    SET_MISMATCH = "OPENLUP_E_SET_MISMATCH"


@dataclass(frozen=True, slots=True)
class Issue:
    """One problem and its remedy.

    `observation` says what the schema probe saw, and is None for every other issue. `uncertain` marks
    something that the check could not find out, as opposed to something that it found wrong.
    """

    code: Code
    package: str
    subject: str
    fix: str
    observation: str | None = None
    uncertain: bool = False

    def as_json(self) -> dict[str, str | None]:
        return {
            "code": self.code.value,
            "package": self.package,
            "subject": self.subject,
            "observation": self.observation,
            "fix": self.fix,
        }


@dataclass(frozen=True, slots=True)
class Report:
    """The verdict, with the candidate and packages that it is about, echoed even when malformed."""

    state: State
    issues: tuple[Issue, ...]
    candidate: Any
    loaded_packages: Any

    @classmethod
    def from_issues(cls, issues: Iterable[Issue], *, candidate: object = None, loaded_packages: object = None) -> Self:
        ordered = tuple(sorted(issues, key=_by_code_point))
        state: State = "ready"
        if ordered:
            state = "unknown" if any(issue.uncertain for issue in ordered) else "unsatisfied"
        packages = [] if loaded_packages is None else loaded_packages
        return cls(state, ordered, _snapshot(candidate), _snapshot(packages))

    def as_json(self) -> dict[str, Any]:
        return {
            "state": self.state,
            "issues": [issue.as_json() for issue in self.issues],
            "candidate": _snapshot(self.candidate),
            "loaded_packages": _snapshot(self.loaded_packages),
        }


def _by_code_point(issue: Issue) -> tuple[str, ...]:
    return (issue.code, issue.package, issue.subject, issue.observation or "", issue.fix)


def _snapshot(value: object, depth: int = 2) -> object:
    # A well-formed echo is two levels deep. Stopping there keeps a cyclic one from recursing for ever.
    if depth and isinstance(value, Mapping):
        return {key: _snapshot(item, depth - 1) for key, item in value.items()}
    if depth and isinstance(value, list | tuple):
        return [_snapshot(item, depth - 1) for item in value]
    return value
