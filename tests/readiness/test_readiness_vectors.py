"""The conformance vectors recorded from @openlup/core, read where they lie."""

import json
import threading
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from openlup.readiness import check_readiness, schema_object_key

VECTORS = Path(__file__).resolve().parents[2] / "../shared/conformance/readiness.jsonl"


def vectors(function):
    if not VECTORS.exists():
        return [pytest.param(None, None, marks=pytest.mark.skip(reason="the readiness vectors are absent"))]
    with VECTORS.open(encoding="utf-8") as lines:
        return [
            pytest.param(case["input"], case["output"], id=f"line-{number}")
            for number, case in enumerate(map(json.loads, lines), 1)
            if case["fn"] == function
        ]


class ScriptedProbe:
    def __init__(self, script):
        self.script = script
        self.released = threading.Event()

    def observe(self, requirement):
        if self.script.get("hangs"):
            self.released.wait()
        if "returns" not in self.script:
            raise RuntimeError("scripted failure")
        return self.script["returns"]


def with_callables(value, callables):
    if isinstance(value, list):
        return [with_callables(item, callables) for item in value]
    if isinstance(value, dict):
        if "$fn" in value:
            return callables[value["$fn"]]
        return {key: with_callables(item, callables) for key, item in value.items()}
    return value


def multiset(issues):
    return Counter((each["code"], each["package"], each["subject"], each["observation"]) for each in issues)


@pytest.mark.parametrize(("given", "expected"), vectors("schema_object_key"))
def test_schema_object_key_matches_the_vector(given, expected):
    assert schema_object_key(**given) == expected


@pytest.mark.parametrize(("given", "expected"), vectors("check_readiness"))
def test_check_readiness_matches_the_vector(given, expected):
    arguments = with_callables(given, defaultdict(lambda: lambda: pytest.fail("a callable was run")))
    probe = ScriptedProbe(given.get("schema_probe"))
    if probe.script is not None:
        arguments["schema_probe"] = probe

    report = check_readiness(**arguments).as_json()
    probe.released.set()

    assert all(issue["fix"] for issue in report["issues"])
    assert {**report, "issues": multiset(report["issues"])} == {
        **expected,
        "issues": multiset(expected["issues"]),
    }
