"""What a script makes, read with PostgreSQL's own parser."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from pglast import ast, parse_sql
from pglast.enums import FunctionParameterMode, ObjectType
from pglast.stream import RawStream

_RESULTS = (FunctionParameterMode.FUNC_PARAM_OUT, FunctionParameterMode.FUNC_PARAM_TABLE)


class UnsafeScriptError(Exception):
    pass


class Function(NamedTuple):
    name: str
    argument_types: str
    #: The lowest access level that may call it; None for superusers alone.
    level: str | None
    node: Any

    @property
    def signature(self) -> str:
        return f"{self.name}({self.argument_types})"


def sql_of(node: Any) -> str:
    return str(RawStream()(node))


def _statements(script: str, kind: Any) -> Iterator[Any]:
    return (raw.stmt for raw in parse_sql(script) if isinstance(raw.stmt, kind))


def _relation(node: Any) -> str:
    return f"{node.schemaname}.{node.relname}"


def functions(script: str) -> list[Function]:
    levels = dict(re.findall(r"CREATE FUNCTION ([\w.]+)\((?:(?!CREATE FUNCTION).)*?/\* level: (\w+) \*/", script, re.S))
    found = []
    for node in _statements(script, ast.CreateFunctionStmt):
        name = ".".join(part.sval for part in node.funcname)
        types = (sql_of(parameter.argType) for parameter in node.parameters or () if parameter.mode not in _RESULTS)
        found.append(Function(name, ", ".join(types), levels.get(name), node))
    return found


def require_pinned_search_paths(script: str) -> None:
    """A SECURITY DEFINER function that takes its caller's search path runs its caller's code as a superuser."""
    for function in functions(script):
        options = function.node.options
        if not any(option.defname == "security" and option.arg.boolval for option in options):
            continue
        paths = [option.arg.args for option in options if option.defname == "set" and option.arg.name == "search_path"]
        if not paths or not paths[-1] or paths[-1][-1].val.sval != "pg_temp":
            raise UnsafeScriptError(f"{function.signature} is SECURITY DEFINER without a search_path ending in pg_temp")


def views(script: str) -> list[str]:
    return [_relation(node.view) for node in _statements(script, ast.ViewStmt)]


def triggers(script: str) -> list[dict[str, str]]:
    found = _statements(script, ast.CreateTrigStmt)
    return [{"table": _relation(node.relation), "name": node.trigname} for node in found]


def schema_objects(tables: str, code: str) -> list[dict[str, str]]:
    """The tables, views, columns and public functions, as the readiness check names them."""
    objects = [{"kind": "table", "name": name} for name in views(tables)]
    for node in _statements(tables, (ast.CreateStmt, ast.AlterTableStmt)):
        table = _relation(node.relation)
        if isinstance(node, ast.CreateStmt):
            objects.append({"kind": "table", "name": table})
            members = list(node.tableElts or ())
        else:
            members = [change.def_ for change in node.cmds or ()] if node.objtype == ObjectType.OBJECT_TABLE else []
        columns = (member.colname for member in members if isinstance(member, ast.ColumnDef) and member.colname)
        objects += [{"kind": "column", "name": f"{table}.{column}"} for column in columns]
    return objects + [
        {"kind": "function", "name": function.name, "signature": function.argument_types}
        for function in functions(code)
        if not function.name.startswith("openlup_internal.")
    ]
