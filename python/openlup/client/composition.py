"""The worker's own readiness check: its handlers and version, against the extension's manifest."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from psycopg import Connection

from .. import __version__
from ..readiness import Code, Issue, Report, check_readiness, create_schema_probe
from ..readiness.declarations import MAX_PROBE_TIMEOUT_MS
from ..readiness.shapes import CANDIDATE_FIELDS, CORE
from .commands import EVENT_TYPES
from .handlers import Handler

WORKER = "@openlup/worker"

# Words that fit this deployment, for the issues whose general wording is about packages and manifests.
_MIGRATE = "Run: select openlup.migrate(); If that does not help, see: select * from openlup.doctor();"


def _contribution(package: dict[str, str], handlers: Mapping[str, Handler], **more: Any) -> dict[str, Any]:
    needs: dict[str, list[str]] = {"emits": [], "routes": [], "required_ports": [], "env": [], "schedules": []}
    return {
        "manifest": {**package, **needs, "handles": list(handlers), **more},
        "handlers": [{"event_type": kind, "timeout_ms": each.timeout * 1000} for kind, each in handlers.items()],
        "schedules": [],
        "routes": [],
    }


def _revision(connection: Connection[Any]) -> str | None:
    return connection.execute("select max(revision)::text from openlup.migrations").fetchall()[0][0]  # type: ignore[no-any-return]


def check_worker(connection: Connection[Any], handlers: Mapping[str, Handler]) -> Report:
    if not connection.execute("select from pg_catalog.pg_extension where extname = 'openlup'").rowcount:
        fix = "Run: create extension openlup cascade; select openlup.migrate();"
        return Report.from_issues([Issue(Code.SCHEMA_BEHIND, CORE, "extension", fix, "object_absent")])
    ((manifest,),) = connection.execute("select openlup.manifest()")
    known = {kind: handler for kind, handler in handlers.items() if kind in EVENT_TYPES}
    core = {"name": CORE, "version": manifest["version"], "kind": "kernel"}
    worker = {"name": WORKER, "version": __version__, "kind": "implementation"}
    candidate = dict.fromkeys(CANDIDATE_FIELDS, "openlup")
    reason = "another consumer may handle it, or none"
    report = check_readiness(
        candidate=candidate,
        inventory_complete=True,
        loaded_packages=[core, worker],
        contributions=[
            _contribution(core, {}, emits=list(EVENT_TYPES), required_schema=manifest["required_schema"]),
            _contribution(worker, known),
        ],
        vocabulary=[{"event_type": kind, "owner": CORE} for kind in EVENT_TYPES],
        exemptions=[
            {"pattern": "subscription.", "prefix": True, "owner": WORKER, "reason": reason, "state": "ignored"}
        ],
        bindings={"ports": {}, "triggers": {}, "routes": {}, "env": {}},
        schema_probe=create_schema_probe(connection, _revision, database=candidate["database"]),
        probe_timeout_ms=MAX_PROBE_TIMEOUT_MS,
    )
    fixes = {
        Code.SET_MISMATCH: f"The package is {__version__} and the extension {core['version']}. They must match.",
        Code.SCHEMA_BEHIND: _MIGRATE,
    }
    issues = [
        issue if issue.observation == "probe_unavailable" else replace(issue, fix=fixes.get(issue.code, issue.fix))
        for issue in report.issues
    ]
    issues += [
        Issue(Code.EVENT_UNHANDLED, WORKER, str(kind), "openlup emits no such event type; see docs/reference.md.")
        for kind in handlers.keys() - known
    ]
    return Report.from_issues(issues, candidate=candidate, loaded_packages=report.loaded_packages)
