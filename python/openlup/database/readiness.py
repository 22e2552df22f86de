"""The readiness check's schema probe, run inside the server."""

from functools import cache
from typing import Any

from ..readiness import Report, is_schema_requirement, judge_observation, observe_schema
from ..subscription.json_text import dumps, loads
from .errors import plpy, sql_error

_SHAPE = (
    'required_schema must be {"version": name, "migration": name, "objects": [...]}, each object one of '
    '{"kind": "table", "name": "schema.table"}, {"kind": "column", "name": "schema.table.column"} and '
    '{"kind": "function", "name": "schema.function", "signature": "argument types"}'
)


def check_schema(required_schema: str, version: str | None) -> str:
    """The report on a database whose schema is at `version`."""
    requirement = loads(required_schema)
    if not is_schema_requirement(requirement):
        raise sql_error(_SHAPE)
    server = plpy()
    prepare = cache(lambda sql, count: server.prepare(sql, ["text"] * count))

    def run(sql: str, params: list[str]) -> Any:
        (value,) = server.execute(prepare(sql, len(params)), params)[0].values()
        return value

    observation = observe_schema(requirement, run, version=version, placeholders="$n")
    report = Report.from_issues(judge_observation(observation, requirement, database=observation["database"]))
    return dumps({"state": report.state, "issues": [issue.as_json() for issue in report.issues]})
