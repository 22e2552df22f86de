"""Is each input well formed on its own? Every issue here is filed under the core package."""

from collections.abc import Iterator, Sequence

from . import shapes
from .report import Code, Issue
from .schema import schema_object_key
from .shapes import CORE, field

DEFAULT_PROBE_TIMEOUT_MS = 3000
MAX_PROBE_TIMEOUT_MS = 30_000

_NAME_RULE = "A name is 1 to 240 ASCII letters, digits or characters from @_./:-"

NOT_LISTS = Issue(
    Code.SET_MISMATCH,
    CORE,
    "inventory",
    "Pass loaded_packages and contributions as lists; the remaining checks need both.",
    uncertain=True,
)

_CONTRIBUTION_PARTS = (
    ("handlers", shapes.are_handlers, Code.EVENT_UNHANDLED, "a name as event_type and a positive timeout_ms"),
    (
        "schedules",
        shapes.are_schedules,
        Code.SCHEDULE_UNBOUND,
        "a name as id, a positive cadence_seconds and a callable run",
    ),
    ("routes", shapes.are_routes, Code.PORT_MISSING, "a name as id and a callable handle"),
)


def check_identity(candidate: object, inventory_complete: object) -> Iterator[Issue]:
    if not shapes.is_candidate(candidate):
        fix = (
            f"Identify the deployment: give candidate each of {', '.join(shapes.CANDIDATE_FIELDS)}, "
            "as 1 to 240 ASCII letters, digits or characters from _./:-"
        )
        yield Issue(Code.SET_MISMATCH, CORE, "candidate", fix, uncertain=True)
    if inventory_complete is not True:
        fix = "List every package that the process loads, then pass inventory_complete=True."
        yield Issue(Code.SET_MISMATCH, CORE, "inventory", fix, uncertain=True)


def check_packages(loaded_packages: Sequence[object]) -> Iterator[Issue]:
    for index, package in enumerate(loaded_packages):
        if not shapes.is_loaded_package(package):
            fix = (
                f"Give loaded_packages[{index}] a name, a version of the form 0.N.N, a kind "
                f"({', '.join(shapes.PACKAGE_KINDS)}) and no other key."
            )
            yield Issue(Code.SET_MISMATCH, CORE, "loaded-package", fix, uncertain=True)


def check_contributions(contributions: Sequence[object]) -> Iterator[Issue]:
    for index, contribution in enumerate(contributions):
        manifest = field(contribution, "manifest")
        if not shapes.is_manifest(manifest):
            fix = (
                f"Correct the manifest of contributions[{index}]. It takes name (@openlup/...), version "
                "(0.N.N), kind, schedules, the lists of distinct names emits, handles, routes, "
                "required_ports and env, an optional required_schema, and no other key."
            )
            yield Issue(Code.SET_MISMATCH, CORE, "manifest", fix)
            continue
        for part, fits, code, contents in _CONTRIBUTION_PARTS:
            if not fits(field(contribution, part)):
                fix = f"Make this contribution's {part} a list, each entry with {contents}. {_NAME_RULE}"
                yield Issue(code, CORE, manifest["name"], fix)
        objects = field(manifest.get("required_schema"), "objects") or ()
        if len(set(map(schema_object_key, objects))) != len(objects):
            fix = "List each object only once in this manifest's required_schema."
            yield Issue(Code.SCHEMA_BEHIND, CORE, manifest["name"], fix)


def check_wiring(vocabulary: object, exemptions: object, bindings: object) -> Iterator[Issue]:
    if not shapes.is_vocabulary(vocabulary):
        fix = f"Pass vocabulary as a list, each entry with names as event_type and owner. {_NAME_RULE}"
        yield Issue(Code.EVENT_UNHANDLED, CORE, "vocabulary", fix)
    if not shapes.are_exemptions(exemptions):
        fix = (
            "Pass exemptions as a list, each entry with names as pattern and owner, a boolean prefix, "
            f"a written reason, and the state ignored or dormant. {_NAME_RULE}"
        )
        yield Issue(Code.EVENT_UNHANDLED, CORE, "exemptions", fix)
    if not shapes.is_bindings(bindings):
        fix = "Pass bindings with four mappings, empty if need be: ports, triggers, routes and env."
        yield Issue(Code.PORT_MISSING, CORE, "bindings", fix)


def check_probe(schema_probe: object, probe_timeout_ms: object) -> Iterator[Issue]:
    if not callable(getattr(schema_probe, "observe", None)):
        fix = "Pass a schema_probe with an observe(requirement) method; create_schema_probe makes one."
        yield Issue(Code.SCHEMA_BEHIND, CORE, "schemaProbe", fix, uncertain=True)
    if not (shapes.is_positive(probe_timeout_ms) and 1 <= probe_timeout_ms <= MAX_PROBE_TIMEOUT_MS):
        fix = (
            f"Set probe_timeout_ms to a number from 1 to {MAX_PROBE_TIMEOUT_MS}, "
            f"or leave it out for {DEFAULT_PROBE_TIMEOUT_MS}."
        )
        yield Issue(Code.SCHEMA_BEHIND, CORE, "probeTimeoutMs", fix, uncertain=True)
