"""Do the declarations agree with each other? These rules take only entries of a usable shape."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from types import BuiltinMethodType, MethodType

from .report import Code, Issue
from .shapes import CORE, Record, field, is_filled, is_positive, is_text


def check_package_set(packages: Sequence[Record], contributions: Sequence[Record]) -> Iterator[Issue]:
    """One kernel, one version throughout, and one contribution for each other package."""
    loaded: defaultdict[str, list[Record]] = defaultdict(list)
    for package in packages:
        loaded[package["name"]].append(package)
    manifests = [contribution["manifest"] for contribution in contributions]
    contributed = Counter(manifest["name"] for manifest in manifests)
    cores = loaded.get(CORE, [])

    if [core.get("kind") for core in cores] != ["kernel"]:
        yield Issue(Code.SET_MISMATCH, CORE, "kernel", f"Load {CORE} exactly once, with the kind kernel.")

    for name, copies in loaded.items():
        if len(copies) > 1:
            yield Issue(Code.SET_MISMATCH, name, "inventory", "Load only one copy of this package.")

    for package in packages:
        name, is_kernel = package["name"], package.get("kind") == "kernel"
        if not cores or package["version"] != cores[0]["version"] or (is_kernel and name != CORE):
            fix = f"Load this package beside {CORE} and at its version; no other package may be a kernel."
            yield Issue(Code.SET_MISMATCH, name, "version", fix)
        if not is_kernel and contributed[name] != 1:
            fix = "Pass exactly one well-formed contribution for this package."
            yield Issue(Code.SET_MISMATCH, name, "contribution", fix)

    for manifest in manifests:
        found = [(copy["version"], copy.get("kind")) for copy in loaded.get(manifest["name"], [])]
        if found != [(manifest["version"], manifest["kind"])]:
            fix = "List this package once in loaded_packages, with the version and kind of its manifest."
            yield Issue(Code.SET_MISMATCH, manifest["name"], "manifest", fix)


def check_events(
    contributions: Sequence[Record], vocabulary: Sequence[Record], exemptions: Sequence[Record]
) -> Iterator[Issue]:
    """Each event type has one definition, at most one emitter, and one consumer or an exemption."""
    known: set[str] = set()
    for term in vocabulary:
        if term["event_type"] in known:
            owner = term["owner"] if is_text(term.get("owner")) else CORE
            fix = "Keep a single vocabulary entry for this event type."
            yield Issue(Code.EVENT_DUPLICATE, owner, term["event_type"], fix)
        known.add(term["event_type"])

    emitters: defaultdict[str, list[str]] = defaultdict(list)
    consumers: defaultdict[str, list[str]] = defaultdict(list)
    for contribution in contributions:
        manifest = contribution["manifest"]
        known.update(manifest["emits"])
        if manifest["kind"] != "kernel":
            for event_type in manifest["emits"]:
                emitters[event_type].append(manifest["name"])
        handlers = Counter(handler["event_type"] for handler in contribution["handlers"])
        for event_type in {*manifest["handles"], *handlers}:
            known.add(event_type)
            if handlers[event_type] == 1 and event_type in manifest["handles"]:
                consumers[event_type].append(manifest["name"])
            else:
                fix = "Name this event type in the manifest's handles and give it exactly one handler."
                yield Issue(Code.EVENT_DUPLICATE, manifest["name"], event_type, fix)

    for verb, claims in (("emit", emitters), ("handle", consumers)):
        for event_type, names in claims.items():
            if len(names) > 1:
                fix = f"Let only one of these packages {verb} this event type."
                yield Issue(Code.EVENT_DUPLICATE, ",".join(sorted(names)), event_type, fix)

    for event_type in known.difference(consumers):
        if not any(_exempts(exemption, event_type) for exemption in exemptions):
            fix = "Add a handler for this event type, or an exemption that says why it needs none."
            yield Issue(Code.EVENT_UNHANDLED, CORE, event_type, fix)


def check_bindings(contribution: Record, bindings: object) -> Iterator[Issue]:
    """The host supplies what the manifest asks for, and runs the contribution's own callables."""
    manifest = contribution["manifest"]
    name = manifest["name"]

    def bound(group: str, key: str) -> object:
        return field(field(bindings, group), key)

    for port in manifest["required_ports"]:
        adapter = bound("ports", f"{name}:{port}")
        if not (callable(adapter) or isinstance(adapter, Mapping)):
            fix = f"Set bindings['ports']['{name}:{port}'] to a callable or a mapping."
            yield Issue(Code.PORT_MISSING, name, port, fix)

    routes = _by_id(contribution["routes"])
    for route in {*manifest["routes"], *routes}:
        if not (
            route in manifest["routes"]
            and len(routes[route]) == 1
            and _same_callable(bound("routes", f"{name}:{route}"), routes[route][0]["handle"])
        ):
            fix = (
                "Declare this route once in the manifest and once in the contribution, "
                f"and set bindings['routes']['{name}:{route}'] to its handle."
            )
            yield Issue(Code.PORT_MISSING, name, route, fix)

    declared, supplied = _by_id(manifest["schedules"]), _by_id(contribution["schedules"])
    for schedule in {*declared, *supplied}:
        if not (
            len(declared[schedule]) == len(supplied[schedule]) == 1
            and _same_cadence(declared[schedule][0], supplied[schedule][0])
            and _same_callable(bound("triggers", f"{name}:{schedule}"), supplied[schedule][0]["run"])
        ):
            fix = (
                "Declare this schedule once in the manifest and once in the contribution, with one "
                f"cadence, and set bindings['triggers']['{name}:{schedule}'] to its run."
            )
            yield Issue(Code.SCHEDULE_UNBOUND, name, schedule, fix)

    for variable in manifest["env"]:
        if not is_filled(bound("env", variable)):
            fix = f"Set {variable} to a string that is not blank, and pass it in bindings['env']."
            yield Issue(Code.ENV_MISSING, name, variable, fix)


def _exempts(exemption: Record, event_type: str) -> bool:
    pattern: str = exemption["pattern"]
    return event_type.startswith(pattern) if exemption["prefix"] else event_type == pattern


def _by_id(entries: Sequence[Record]) -> defaultdict[str, list[Record]]:
    grouped: defaultdict[str, list[Record]] = defaultdict(list)
    for entry in entries:
        grouped[entry["id"]].append(entry)
    return grouped


def _same_cadence(declared: Record, supplied: Record) -> bool:
    cadence = supplied.get("cadence_seconds")
    # The type is checked first because True == 1.
    return is_positive(cadence) and bool(cadence == declared["cadence_seconds"])


def _same_callable(bound: object, own: object) -> bool:
    # Each mention of `service.run` makes a new object; two are equal when function and instance are the same.
    return bound is own or (isinstance(own, MethodType | BuiltinMethodType) and own == bound)
