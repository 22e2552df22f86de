"""The whole check, in order: declarations, composition, schema."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import cast

from . import composition, declarations, shapes
from .deadline import results_within
from .report import Issue, Report
from .schema import SchemaProbe, judge_observation, probe_unavailable
from .shapes import Record, Shape, field, is_list


def check_readiness(
    *,
    candidate: object = None,
    inventory_complete: object = None,
    loaded_packages: object = None,
    contributions: object = None,
    vocabulary: object = None,
    exemptions: object = None,
    bindings: object = None,
    schema_probe: SchemaProbe | None = None,
    probe_timeout_ms: float = declarations.DEFAULT_PROBE_TIMEOUT_MS,
) -> Report:
    """Report every way in which a deployment falls short of what its packages declare.

    An absent or malformed argument is an issue in the report, not an exception. No argument is changed,
    and of the callables passed in only `schema_probe.observe` is called: once for each `required_schema`,
    each on its own thread, and all within one `probe_timeout_ms`.
    """
    issues = list(declarations.check_identity(candidate, inventory_complete))
    report = partial(Report.from_issues, candidate=candidate, loaded_packages=loaded_packages)
    if not (is_list(loaded_packages) and is_list(contributions)):
        return report([*issues, declarations.NOT_LISTS])

    issues += declarations.check_packages(loaded_packages)
    issues += declarations.check_contributions(contributions)
    issues += declarations.check_wiring(vocabulary, exemptions, bindings)

    usable = _keep(shapes.is_usable_contribution, contributions)
    issues += composition.check_package_set(_keep(shapes.is_usable_package, loaded_packages), usable)
    issues += composition.check_events(
        usable, _keep(shapes.is_usable_term, vocabulary), _keep(shapes.is_usable_exemption, exemptions)
    )
    for contribution in usable:
        issues += composition.check_bindings(contribution, bindings)

    if refusals := list(declarations.check_probe(schema_probe, probe_timeout_ms)):
        return report(issues + refusals)
    probe = cast(SchemaProbe, schema_probe)
    issues += _check_schemas(usable, probe, probe_timeout_ms, field(candidate, "database"))
    return report(issues)


def _keep(fits: Shape, entries: object) -> list[Record]:
    return [entry for entry in entries if fits(entry)] if is_list(entries) else []


def _check_schemas(
    contributions: Sequence[Record], probe: SchemaProbe, timeout_ms: float, database: object
) -> Iterator[Issue]:
    manifests = [contribution["manifest"] for contribution in contributions]
    required = [(each["name"], each["required_schema"]) for each in manifests if "required_schema" in each]
    calls = [partial(probe.observe, _copy(requirement)) for _, requirement in required]
    observations = results_within(timeout_ms / 1000, calls)
    for position, (package, requirement) in enumerate(required):
        if position in observations:
            yield from judge_observation(observations[position], requirement, database=database, package=package)
        else:
            yield probe_unavailable(requirement, package)


def _copy(requirement: Record) -> Record:
    # A probe that edited the original could both alter the manifest and lower the bar that it is held to.
    return {**requirement, "objects": [dict(entry) for entry in requirement["objects"]]}
