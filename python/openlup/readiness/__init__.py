"""Tell whether a deployment is wired as its packages declare, before it takes any work."""

from .catalog import CatalogQuery, build_schema_object_probe, observe_schema
from .check import check_readiness
from .probe import Connection, create_schema_probe
from .report import Code, Issue, Report, State
from .schema import SchemaProbe, judge_observation, schema_object_key
from .shapes import is_schema_requirement

__all__ = [
    "CatalogQuery",
    "Code",
    "Connection",
    "Issue",
    "Report",
    "SchemaProbe",
    "State",
    "build_schema_object_probe",
    "check_readiness",
    "create_schema_probe",
    "is_schema_requirement",
    "judge_observation",
    "observe_schema",
    "schema_object_key",
]
