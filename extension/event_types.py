"""The types of event that the engine emits, read from its source, so that a command names its own in one place."""

import ast
from collections.abc import Iterator

from openlup.subscription import STATUS_TRANSITIONS

from . import ROOT

_PREFIX = "subscription."


def _spelt_in(source: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Call(ast.Attribute(attr="announce"), [ast.Constant(str(kind)), *_]):
                yield kind
            case ast.Call(ast.Attribute(attr="announce")):
                raise ValueError(f"announce needs its event's type as a literal, in: {ast.unparse(node)}")
            case ast.Call(ast.Name("cycle_event" | "subscription_event"), [_, ast.Constant(str(kind)), *_]):
                yield kind
            case ast.Constant(str(text)) if text.startswith(_PREFIX) and text.removeprefix(_PREFIX).isidentifier():
                yield text.removeprefix(_PREFIX)


def event_types() -> list[str]:
    # A change of status is announced under the new status, except that a return to active is `resumed`.
    kinds = STATUS_TRANSITIONS.keys() - {"active"}
    for package in ("subscription", "commands"):
        for path in (ROOT / "python" / "openlup" / package).rglob("*.py"):
            kinds.update(_spelt_in(path.read_text("utf-8")))
    return sorted(_PREFIX + kind for kind in kinds)
