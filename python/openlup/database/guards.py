"""The triggers. Each takes PL/Python's `TD`, and raises to refuse."""

from typing import Any

from ..subscription.json_text import dumps, loads
from ..subscription.lifecycle import STATUS_TRANSITIONS
from .errors import plpy, sql_error

TriggerData = dict[str, Any]

_MISUSED = "39P01"  # trigger_protocol_violated


def _require_edge(old: str, new: str, extra_edges: list[str]) -> None:
    allowed = list(STATUS_TRANSITIONS.get(old, ()))
    for edge in extra_edges:
        source, arrow, target = (part.strip() for part in edge.partition(">"))
        if not (source and arrow and target):
            raise sql_error(f"the guard's argument {edge!r} must be an edge, such as 'trial>active'", _MISUSED)
        if source == old:
            allowed.append(target)
    if new != old and new not in allowed:
        moves = ", ".join(allowed) or "none"
        raise sql_error(f"the status can't change from {old!r} to {new!r}; allowed moves from {old!r}: {moves}")


def status_transition(trigger: TriggerData) -> None:
    if trigger["level"] != "ROW":
        raise sql_error("the status guard must be attached FOR EACH ROW", _MISUSED)
    if trigger["event"] != "UPDATE":
        return
    column, *extra_edges = trigger["args"] or ["status"]
    if column not in trigger["new"]:
        raise sql_error(f"the status guard's table {trigger['table_name']} has no column {column!r}", _MISUSED)
    _require_edge(trigger["old"][column], trigger["new"][column], extra_edges)


def direct_write(trigger: TriggerData) -> None:
    old, new = trigger["old"], trigger["new"]
    if new["subscription_id"] != old["subscription_id"]:
        raise sql_error("subscription_id can't change")
    _require_edge(old["status"], new["status"], [])
    server = plpy()
    call = server.prepare("SELECT openlup_internal.adopt_direct_write($1, $2) AS refusal", ["text", "text"])
    (row,) = server.execute(call, [new["subscription_id"], dumps([old["status"], old["next_cycle_at"]])])
    if refusal := loads(row["refusal"]):
        raise sql_error(refusal)


def refuse(trigger: TriggerData) -> None:
    """For writes that are never right. The trigger's argument says why."""
    raise sql_error(f"{trigger['event']} on {trigger['table_name']} is refused: {trigger['args'][0]}")
