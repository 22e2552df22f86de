"""The shapes of declarations, as predicates that take any value and never raise.

An absent key and a key set to None are different things: only an absent one counts as left out.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeGuard

CORE = "@openlup/core"
PACKAGE_KINDS = ("kernel", "rail", "capability", "implementation")
CANDIDATE_FIELDS = ("artifact", "configuration", "environment", "database", "schema")
MAX_SIGNATURE_LENGTH = 1000

Record = Mapping[str, Any]
Shape = Callable[[Any], bool]


def is_list(value: object) -> TypeGuard[Sequence[Any]]:
    return isinstance(value, list | tuple)


def is_text(value: object) -> bool:
    return isinstance(value, str)


def is_positive(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 < value < math.inf


def field(record: object, key: str) -> Any:
    """The value under `key`, or None when there is none or `record` is no mapping."""
    return record.get(key) if isinstance(record, Mapping) else None


def _matching(pattern: str) -> Shape:
    return lambda value: isinstance(value, str) and re.fullmatch(pattern, value) is not None


def _one_of(*choices: str) -> Shape:
    return lambda value: isinstance(value, str) and value in choices


def _or_null(shape: Shape) -> Shape:
    return lambda value: value is None or shape(value)


def _list_of(shape: Shape) -> Shape:
    return lambda value: is_list(value) and all(map(shape, value))


def _record(**fields: Shape) -> Shape:
    return lambda value: (
        isinstance(value, Mapping) and all(key in value and fits(value[key]) for key, fits in fields.items())
    )


def _closed_record(optional: Mapping[str, Shape] | None = None, /, **required: Shape) -> Shape:
    has_required = _record(**required)
    others = optional or {}
    return lambda value: (
        has_required(value) and all(key in required or (key in others and others[key](value[key])) for key in value)
    )


def _is_boolean(value: object) -> bool:
    return isinstance(value, bool)


def is_filled(value: object) -> bool:
    """Whether `value` is a string with more in it than white space."""
    return isinstance(value, str) and not _is_blank(value)


# ECMAScript's white space, so that a setting is blank here exactly when it is for @openlup/core.
# str.strip would keep a byte order mark and drop four control characters.
_is_blank = _matching(r"[\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff]*")

is_name = _matching(r"[A-Za-z0-9@_./:-]{1,240}")
_is_version = _matching(r"0\.[0-9]+\.[0-9]+")
_is_kind = _one_of(*PACKAGE_KINDS)

is_candidate = _record(**dict.fromkeys(CANDIDATE_FIELDS, lambda value: is_name(value) and "@" not in value))
is_loaded_package = _closed_record(name=is_name, version=_is_version, kind=_is_kind)
is_vocabulary = _list_of(_record(event_type=is_name, owner=is_name))
is_bindings = _record(ports=_record(), triggers=_record(), routes=_record(), env=_record())

_has_object_fields = _closed_record(
    {"signature": lambda value: isinstance(value, str) and len(value) <= MAX_SIGNATURE_LENGTH},
    kind=_one_of("table", "column", "function"),
    name=is_name,
)


def is_schema_object(value: Any) -> bool:
    return (
        _has_object_fields(value)
        and len(value["name"].split(".")) == (3 if value["kind"] == "column" else 2)
        and (value["kind"] != "function" or "signature" in value)
    )


_has_requirement_fields = _closed_record(version=is_name, migration=is_name, objects=_list_of(is_schema_object))


def is_schema_requirement(value: object) -> TypeGuard[Record]:
    """Whether `value` may stand as a manifest's `required_schema`."""
    return _has_requirement_fields(value)


is_observation = _record(
    database=is_text,
    version=_or_null(is_text),
    objects=_list_of(_record(object=is_schema_object, present=_or_null(_is_boolean))),
)


def _is_unique_names(value: object) -> bool:
    return is_list(value) and all(map(is_name, value)) and len(set(value)) == len(value)


is_manifest = _closed_record(
    {"required_schema": is_schema_requirement},
    name=_matching(r"@openlup/[a-z0-9-]+"),
    version=_is_version,
    kind=_is_kind,
    emits=_is_unique_names,
    handles=_is_unique_names,
    routes=_is_unique_names,
    required_ports=_is_unique_names,
    env=_is_unique_names,
    schedules=_list_of(_closed_record(id=is_name, cadence_seconds=is_positive)),
)


def _handlers(name: Shape) -> Shape:
    return _list_of(_record(event_type=name, timeout_ms=is_positive))


def _routes(name: Shape) -> Shape:
    return _list_of(_record(id=name, handle=callable))


def _exemption(name: Shape) -> Shape:
    return _record(pattern=name, owner=name, prefix=_is_boolean, reason=is_filled, state=_one_of("ignored", "dormant"))


are_handlers = _handlers(is_name)
are_schedules = _list_of(_record(id=is_name, cadence_seconds=is_positive, run=callable))
are_routes = _routes(is_name)
are_exemptions = _list_of(_exemption(is_name))

# Usable is looser than valid. An entry with a misspelt name or a bad cadence is reported and still
# composed, so that one slip does not also read as a whole package gone missing.
is_usable_package = _record(name=is_text, version=is_text)
is_usable_term = _record(event_type=is_text)
is_usable_exemption = _exemption(is_text)
is_usable_contribution = _record(
    manifest=is_manifest,
    handlers=_handlers(is_text),
    schedules=_list_of(_record(id=is_text, run=callable)),
    routes=_routes(is_text),
)
