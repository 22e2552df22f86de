"""Judge what a probe saw against what a package requires. No I/O and no threads."""

from collections.abc import Iterator
from typing import Any, Protocol

from .report import Code, Issue
from .shapes import CORE, Record, is_observation

# Observation: whether it leaves the answer unknown, and the fix. A fix quotes nothing that came from
# the probe, whose errors and values may hold credentials.
_FINDINGS = {
    "probe_unavailable": (
        True,
        "The schema probe failed or ran out of time. Check that the database can be reached and that "
        "the probe's connection is usable, or raise probe_timeout_ms.",
    ),
    "probe_malformed_or_incomplete": (
        True,
        "Make the probe return database, version and objects, with exactly one {{object, present}} "
        "entry for each required object.",
    ),
    "identity_or_version_unknown": (
        True,
        "Point the probe at the candidate's database and let it read the schema version. If none is "
        "recorded there yet, apply {migration}.",
    ),
    "version_mismatch": (
        False,
        "The database is at another schema version. Apply {migration}, or deploy the release that "
        "matches the database.",
    ),
    "object_absent": (False, "Apply {migration}; if it has already run, restore this object."),
    "object_unknown": (
        True,
        "The probe could not tell whether this object exists. Check how it is spelt, including any "
        "argument types, and that the probe's role may look it up.",
    ),
}


class SchemaProbe(Protocol):
    def observe(self, requirement: Record, /) -> object:
        """Return `{database, version, objects: [{object, present}]}`, with None for what is not known.

        `check_readiness` calls this on other threads, for all requirements at once.
        """


def schema_object_key(object: Record) -> str:
    """The identity of a schema object, such as `table:shop.events` or `function:shop.run(text)`."""
    key = f"{object['kind']}:{object['name']}"
    return f"{key}({object.get('signature') or ''})" if object["kind"] == "function" else key


def judge_observation(
    observation: object, requirement: Record, *, database: object, package: str = CORE
) -> tuple[Issue, ...]:
    """The issues in one observation of `database`, given a requirement that is well formed."""
    return tuple(
        _issue(finding, package, requirement, subject)
        for finding, subject in _findings(observation, requirement, database)
    )


def probe_unavailable(requirement: Record, package: str) -> Issue:
    return _issue("probe_unavailable", package, requirement, requirement["version"])


def _findings(observation: Any, requirement: Record, database: object) -> Iterator[tuple[str, str]]:
    version = requirement["version"]
    if not (is_observation(observation) and _covers(observation, requirement)):
        yield "probe_malformed_or_incomplete", version
        return
    if not observation["database"] or observation["database"] != database or observation["version"] is None:
        yield "identity_or_version_unknown", version
    elif observation["version"] != version:
        yield "version_mismatch", version
    for entry in observation["objects"]:
        if not entry["present"]:
            finding = "object_unknown" if entry["present"] is None else "object_absent"
            yield finding, schema_object_key(entry["object"])


def _covers(observation: Record, requirement: Record) -> bool:
    seen = sorted(schema_object_key(entry["object"]) for entry in observation["objects"])
    return seen == sorted(set(map(schema_object_key, requirement["objects"])))


def _issue(finding: str, package: str, requirement: Record, subject: str) -> Issue:
    uncertain, fix = _FINDINGS[finding]
    fix = fix.format(migration=requirement["migration"])
    return Issue(Code.SCHEMA_BEHIND, package, subject, fix, finding, uncertain)
