"""The script for a PL/Proxy router: a database with openlup's functions and no rows, in front of the shards."""

import re
from collections.abc import Iterator
from pathlib import Path

from openlup.commands.definition import Command, all_commands

from . import bindings, inspection
from .inspection import Function, sql_of

# Arguments travel as text, and ISO is the one style that a shard reads the same way whatever its own settings.
_PINNED = "SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' SET datestyle = 'ISO, YMD'"

_BATCHES = ("apply", "preview")
#: They use no table, so the router has its own.
_COPIED = ("openlup.unwrap", "openlup_internal.screened")


def _copies(functions: list[Function]) -> Iterator[str]:
    wanted, copies = set(_COPIED), []
    for function in reversed(functions):  # A function comes after those that it calls.
        if function.name in wanted:
            wanted.update(re.findall(r"openlup_internal\.\w+", function.text))
            copies.append(re.sub(r"SECURITY DEFINER |/\* level: \w+ \*/", "", function.text) + ";\n")
    return reversed(copies)


def _batch(name: str) -> str:
    return f"""
CREATE FUNCTION openlup_internal.{name}(hashes integer[], places integer[], commands jsonb[])
RETURNS TABLE (place integer, result jsonb) LANGUAGE plproxy AS $$
    CLUSTER 'openlup'; SPLIT ALL; RUN ON hashes;
    SELECT unnest(places) AS place, jsonb_array_elements(openlup.{name}(to_jsonb(commands))) AS result;
$$;
CREATE FUNCTION openlup.{name}(commands jsonb) RETURNS jsonb LANGUAGE plpgsql {_PINNED} AS $$
BEGIN
    RETURN (
        SELECT coalesce(jsonb_agg(r.result ORDER BY r.place), '[]')
        FROM openlup_internal.parts($1) p, openlup_internal.{name}(p.hashes, p.places, p.commands) r
    );
END
$$;
"""


def _command(command: Command) -> str:
    parameters = bindings.command_parameters(command)
    pairs = ", ".join(f"'{parameter.name}', ${n}" for n, parameter in enumerate(parameters, 1))
    return f"""
CREATE FUNCTION openlup.{command.name}({", ".join(map(str, parameters))}) RETURNS jsonb LANGUAGE sql {_PINNED}
RETURN openlup.apply(jsonb_build_array(jsonb_build_object('command', '{command.name}', {pairs}))) -> 0;
"""


def _remote(function: Function, shards: str) -> tuple[str, str]:
    """A proxy for `function`, and a call of it. Rows come back as JSON, whose instants no setting can reword."""
    proxy = function.name.replace("openlup.", "openlup_internal.") + ("_on_all" if shards == "ALL" else "_on_one")
    arguments = ", ".join(f"${n}" for n, _ in enumerate(function.arguments, 1))
    definition = f"""
CREATE FUNCTION {proxy}({function.argument_types}) RETURNS SETOF jsonb LANGUAGE plproxy AS $$
    CLUSTER 'openlup'; RUN ON {shards}; SELECT to_jsonb(r) FROM {function.name}({arguments}) r;
$$;"""
    return definition, f"{proxy}({arguments})"


def _front(function: Function, returns: str, query: str) -> str:
    parameters = ", ".join(map(sql_of, function.arguments))
    return f"""
CREATE FUNCTION {function.name}({parameters}) RETURNS {returns} LANGUAGE sql {_PINNED} AS $$
    {query}
$$;
"""


def _on_every_shard(function: Function) -> str:
    """Shards agree on these. If one refuses, its result is the one returned."""
    proxy, call = _remote(function, "ALL")
    return proxy + _front(function, "jsonb", f"SELECT result FROM {call} result ORDER BY result -> 'ok' LIMIT 1")


def _read(function: Function, position: int) -> str:
    """Asks the subscription's shard, or every shard if the id is optional and null."""
    proxies, call = _remote(function, f"openlup.shard_hash(${position})")
    rows = f"SELECT * FROM {call}"
    if function.arguments[position - 1].defexpr is not None:
        proxy, call = _remote(function, "ALL")
        proxies += proxy
        rows += f" WHERE ${position} IS NOT NULL UNION ALL SELECT * FROM {call} WHERE ${position} IS NULL"
    columns = ", ".join(f'"{column.name}" {sql_of(column.argType)}' for column in function.result_columns)
    query = f"SELECT r.* FROM ({rows}) remote (fields), jsonb_to_record(fields) r ({columns})"
    return proxies + _front(function, f"TABLE ({columns})", query)


def _routed(functions: list[Function]) -> Iterator[str]:
    yield from map(_batch, _BATCHES)
    yield from map(_command, all_commands())
    for function in functions:
        names = [argument.name for argument in function.arguments]
        if function.name == "openlup.save_policy":
            yield _on_every_shard(function)
        elif function.name.startswith("openlup.") and function.level == "reader" and "subscription_id" in names:
            yield _read(function, names.index("subscription_id") + 1)


def script(code: str) -> str:
    """The router for shards whose entry points are `code`."""
    functions = inspection.functions(code)
    frame = Path(__file__).with_suffix(".sql").read_text("utf-8")
    return frame.replace("{{copied}}", "".join(_copies(functions))).replace("{{routed}}", "".join(_routed(functions)))
