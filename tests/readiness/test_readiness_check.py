"""check_readiness on a small deployment, broken in one way at a time."""

import copy
import dataclasses
import json
import math
import os
import subprocess
import sys
import threading
import time
from types import MappingProxyType, SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from openlup.readiness import Code, check_readiness, is_schema_requirement, judge_observation

CORE, BILLING = "@openlup/core", "@openlup/billing"
TABLE = {"kind": "table", "name": "shop.orders"}
FUNCTION = {"kind": "function", "name": "shop.claim", "signature": "text"}
REQUIREMENT = {"version": "7", "migration": "sql/7.sql", "objects": [TABLE, FUNCTION]}
SECRET = "hunter2"
ABSENT = object()


def never_run():
    pytest.fail("the check ran a callable")


def all_present(requirement):
    objects = [{"object": each, "present": True} for each in requirement["objects"]]
    return {"database": "shop", "version": requirement["version"], "objects": objects}


def deployment(observe=all_present):
    manifest = {
        "name": BILLING,
        "version": "0.1.0",
        "kind": "capability",
        "emits": ["order.paid"],
        "handles": ["order.paid"],
        "routes": ["hook"],
        "required_ports": ["store"],
        "env": ["API_KEY"],
        "schedules": [{"id": "renew", "cadence_seconds": 1}],
        "required_schema": copy.deepcopy(REQUIREMENT),
    }
    return {
        "candidate": {
            "artifact": "sha256:1",
            "configuration": "c1",
            "environment": "test",
            "database": "shop",
            "schema": "7",
        },
        "inventory_complete": True,
        "loaded_packages": [
            {"name": CORE, "version": "0.1.0", "kind": "kernel"},
            {"name": BILLING, "version": "0.1.0", "kind": "capability"},
        ],
        "contributions": [
            {
                "manifest": manifest,
                "handlers": [{"event_type": "order.paid", "timeout_ms": 100, "handle": never_run}],
                "schedules": [{"id": "renew", "cadence_seconds": 1, "run": never_run}],
                "routes": [{"id": "hook", "handle": never_run}],
            }
        ],
        "vocabulary": [{"event_type": "audit.logged", "owner": CORE}],
        "exemptions": [{"pattern": "audit.", "prefix": True, "owner": "app", "reason": "unused", "state": "ignored"}],
        "bindings": {
            "ports": {f"{BILLING}:store": never_run},
            "triggers": {f"{BILLING}:renew": never_run},
            "routes": {f"{BILLING}:hook": never_run},
            "env": {"API_KEY": SECRET},
        },
        "schema_probe": SimpleNamespace(observe=observe),
    }


def changed(path, value):
    arguments = parent = deployment()
    for key in path[:-1]:
        parent = parent[key]
    if value is ABSENT:
        del parent[path[-1]]
    else:
        parent[path[-1]] = value
    return arguments


def with_more_schemas(arguments, count):
    for number in range(count):
        package = {"name": f"@openlup/p{number}", "version": "0.1.0", "kind": "rail"}
        lists = {key: [] for key in ("emits", "handles", "routes", "required_ports", "env", "schedules")}
        manifest = {**package, **lists, "required_schema": {**REQUIREMENT, "version": f"p{number}"}}
        arguments["loaded_packages"].append(package)
        arguments["contributions"].append({"manifest": manifest, "handlers": [], "schedules": [], "routes": []})
    return arguments


def found(report):
    return [(issue.code.name, issue.package, issue.subject) for issue in report.issues]


def test_a_wired_deployment_is_ready_and_echoed():
    arguments = deployment()
    report = check_readiness(**arguments)
    assert (report.state, report.issues) == ("ready", ())
    assert (report.candidate, report.loaded_packages) == (
        arguments["candidate"],
        arguments["loaded_packages"],
    )


def test_with_no_arguments_the_state_is_unknown():
    report = check_readiness()
    assert (report.state, report.candidate, report.loaded_packages) == ("unknown", None, [])
    assert [issue.subject for issue in report.issues] == ["candidate", "inventory", "inventory"]


CONTRIBUTION = ("contributions", 0)
MANIFEST = (*CONTRIBUTION, "manifest")
DROPPED = [("SET_MISMATCH", BILLING, "contribution"), ("SET_MISMATCH", CORE, "manifest")]


@pytest.mark.parametrize(
    ("path", "value", "expected"),
    [
        ((*MANIFEST, "version"), "0.1.0\n", DROPPED),
        ((*MANIFEST, "version"), "0.\u0661.0", DROPPED),
        ((*MANIFEST, "required_schema"), None, DROPPED),
        ((*MANIFEST, "required_schema"), ABSENT, []),
        ((*MANIFEST, "emits"), "order.paid", DROPPED),
        ((*MANIFEST, "emits"), ["order.paid"] * 2, DROPPED),
        ((*MANIFEST, "schedules", 0, "cadence_seconds"), math.inf, DROPPED),
        ((*MANIFEST, "surplus"), 1, DROPPED),
        ((*MANIFEST, "kind"), "rail", [("SET_MISMATCH", BILLING, "manifest")]),
        (
            (*MANIFEST, "required_schema", "objects"),
            [TABLE, TABLE],
            [("SCHEMA_BEHIND", BILLING, "7"), ("SCHEMA_BEHIND", CORE, BILLING)],
        ),
        (
            (*CONTRIBUTION, "handlers"),
            [],
            [("EVENT_DUPLICATE", BILLING, "order.paid"), ("EVENT_UNHANDLED", CORE, "order.paid")],
        ),
        (
            (*CONTRIBUTION, "handlers", 0, "timeout_ms"),
            True,
            [("EVENT_UNHANDLED", CORE, BILLING), ("SET_MISMATCH", BILLING, "contribution")],
        ),
        (
            (*CONTRIBUTION, "schedules", 0, "cadence_seconds"),
            True,
            [("SCHEDULE_UNBOUND", BILLING, "renew"), ("SCHEDULE_UNBOUND", CORE, BILLING)],
        ),
        (("loaded_packages", 0, "version"), "0.2.0", [("SET_MISMATCH", BILLING, "version")]),
        (("exemptions", 0, "prefix"), False, [("EVENT_UNHANDLED", CORE, "audit.logged")]),
        (("exemptions", 0, "owner"), "two words", [("EVENT_UNHANDLED", CORE, "exemptions")]),
        (("bindings", "ports", f"{BILLING}:store"), "text", [("PORT_MISSING", BILLING, "store")]),
        (("bindings", "routes", f"{BILLING}:hook"), print, [("PORT_MISSING", BILLING, "hook")]),
        (("bindings", "triggers", f"{BILLING}:renew"), ABSENT, [("SCHEDULE_UNBOUND", BILLING, "renew")]),
        (("bindings", "env", "API_KEY"), " \t\ufeff", [("ENV_MISSING", BILLING, "API_KEY")]),
        (("bindings", "env"), MappingProxyType({"API_KEY": "0"}), []),
    ],
)
def test_each_fault_is_reported_against_its_package_and_subject(path, value, expected):
    assert found(check_readiness(**changed(path, value))) == expected


@pytest.mark.parametrize("timeout", [None, True, "100", 0.5, 30_001, math.nan, pytest.param(10**400, id="huge")])
def test_a_bad_timeout_is_refused_and_nothing_is_probed(timeout):
    asked = []
    report = check_readiness(**deployment(asked.append), probe_timeout_ms=timeout)
    assert (report.state, found(report), asked) == (
        "unknown",
        [("SCHEMA_BEHIND", CORE, "probeTimeoutMs")],
        [],
    )


@pytest.mark.parametrize("probe", [ABSENT, None, object()])
def test_a_probe_that_cannot_observe_is_refused(probe):
    report = check_readiness(**changed(("schema_probe",), probe))
    assert (report.state, found(report)) == ("unknown", [("SCHEMA_BEHIND", CORE, "schemaProbe")])


def test_a_repeated_core_is_wrong_rather_than_unknown():
    arguments = deployment()
    arguments["loaded_packages"].append(arguments["loaded_packages"][0])
    report = check_readiness(**arguments)
    assert report.state == "unsatisfied"
    assert found(report) == [("SET_MISMATCH", CORE, "inventory"), ("SET_MISMATCH", CORE, "kernel")]


def test_a_bound_method_is_the_same_callable_only_on_the_same_instance():
    class Service:
        def run(self):
            never_run()

    service = Service()
    arguments = changed((*CONTRIBUTION, "schedules", 0, "run"), service.run)
    arguments["bindings"]["triggers"][f"{BILLING}:renew"] = service.run
    assert check_readiness(**arguments).state == "ready"
    arguments["bindings"]["triggers"][f"{BILLING}:renew"] = Service().run
    assert found(check_readiness(**arguments)) == [("SCHEDULE_UNBOUND", BILLING, "renew")]


def test_the_order_of_issues_does_not_depend_on_the_order_of_inputs():
    arguments = with_more_schemas(deployment(lambda requirement: None), 3)
    forwards = check_readiness(**arguments).issues
    arguments["contributions"].reverse()
    assert len(forwards) == 4
    assert check_readiness(**arguments).issues == forwards


def test_a_report_is_frozen_and_detached_from_its_arguments():
    arguments = deployment()
    report = check_readiness(**arguments)
    arguments["loaded_packages"][0]["version"] = "0.9.9"
    assert report.loaded_packages[0]["version"] == "0.1.0"
    with pytest.raises(dataclasses.FrozenInstanceError):
        report.state = "unknown"


def test_a_probe_that_edits_its_requirement_changes_neither_manifest_nor_verdict():
    def observe(requirement):
        requirement["objects"].pop()
        requirement["objects"][0]["name"] = "shop.other"
        return all_present(requirement)

    arguments = deployment(observe)
    report = check_readiness(**arguments)
    assert arguments["contributions"][0]["manifest"]["required_schema"] == REQUIREMENT
    assert [issue.observation for issue in report.issues] == ["probe_malformed_or_incomplete"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("error", [RuntimeError, SystemExit])
def test_no_secret_reaches_the_report_or_the_terminal(error, capfd):
    def observe(requirement):
        raise error(f"password={SECRET}")

    report = check_readiness(**deployment(observe))
    assert [issue.observation for issue in report.issues] == ["probe_unavailable"]
    assert SECRET not in repr(report) + json.dumps(report.as_json()) + "".join(capfd.readouterr())


def test_hung_probes_share_one_timeout_and_spoil_no_other_answer():
    released = threading.Event()

    def observe(requirement):
        if requirement["version"] != "p9":
            released.wait()
        return all_present(requirement)

    began = time.monotonic()
    report = check_readiness(**with_more_schemas(deployment(observe), 10), probe_timeout_ms=300)
    elapsed = time.monotonic() - began
    released.set()
    assert 0.29 < elapsed < 2
    assert [issue.observation for issue in report.issues] == ["probe_unavailable"] * 10
    assert "@openlup/p9" not in {issue.package for issue in report.issues}


def test_a_hung_probe_does_not_hold_up_interpreter_exit():
    script = """if True:
        import json, sys, threading, types
        from openlup.readiness import check_readiness
        probe = types.SimpleNamespace(observe=lambda requirement: threading.Event().wait())
        report = check_readiness(**json.load(sys.stdin), schema_probe=probe, probe_timeout_ms=10)
        print(*(issue.observation for issue in report.issues))
    """
    arguments = with_more_schemas({"loaded_packages": [], "contributions": []}, 1)
    ended = subprocess.run(
        [sys.executable, "-c", script],
        input=json.dumps(arguments),
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
        timeout=30,
        check=True,
    )
    assert "probe_unavailable" in ended.stdout


def seen(*present, **overrides):
    objects = [{"object": each, "present": it} for each, it in zip((TABLE, FUNCTION), present, strict=False)]
    return {"database": "shop", "version": "7", "objects": objects, **overrides}


@pytest.mark.parametrize(
    ("observation", "expected"),
    [
        (seen(True, True, note="extra keys are allowed"), []),
        (seen(True), [("7", "probe_malformed_or_incomplete", True)]),
        (seen(1, False), [("7", "probe_malformed_or_incomplete", True)]),
        (seen(True, True, version=None), [("7", "identity_or_version_unknown", True)]),
        (seen(True, True, database="other", version="6"), [("7", "identity_or_version_unknown", True)]),
        (
            seen(False, None, version="6"),
            [
                ("7", "version_mismatch", False),
                ("table:shop.orders", "object_absent", False),
                ("function:shop.claim(text)", "object_unknown", True),
            ],
        ),
    ],
)
def test_an_observation_can_be_judged_on_its_own(observation, expected):
    issues = judge_observation(observation, REQUIREMENT, database="shop")
    assert [(issue.subject, issue.observation, issue.uncertain) for issue in issues] == expected
    assert all(issue.code == Code.SCHEMA_BEHIND for issue in issues)


@pytest.mark.parametrize(
    ("entry", "valid"),
    [
        ({**FUNCTION, "signature": "x" * 1000}, True),
        ({**FUNCTION, "signature": "x" * 1001}, False),
        ({"kind": "function", "name": "shop.claim"}, False),
        ({**TABLE, "signature": ""}, True),
        ({**TABLE, "signature": None}, False),
        ({**TABLE, "kind": "column"}, False),
        ({**TABLE, "name": "shop.ordérs"}, False),
    ],
)
def test_a_requirement_holds_only_well_formed_objects(entry, valid):
    assert is_schema_requirement({**REQUIREMENT, "objects": [entry]}) is valid


def paths(value, prefix=()):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*prefix, key)
            yield from paths(item, (*prefix, key))


anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=5,
)


@settings(max_examples=500, deadline=None, database=None)
@given(st.sampled_from(list(paths(deployment()))), st.just(ABSENT) | anything)
def test_any_value_anywhere_gives_a_report_and_never_an_exception(path, value):
    report = check_readiness(**changed(path, value))
    assert (report.state == "ready") == (not report.issues)
    assert all(isinstance(issue.package, str) and isinstance(issue.subject, str) for issue in report.issues)
