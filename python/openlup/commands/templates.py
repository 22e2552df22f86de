"""Templates as the store accepts them: the kernel's shape, with limits and no variant twice."""

from datetime import datetime
from typing import Annotated, Any

from ..subscription.codec import InvalidValueError, list_of, read_fields, reader
from ..subscription.edits import has_variant
from ..subscription.planning import is_edit_window_open
from ..subscription.records import Addon, Line, Subscription, Template
from . import limits
from .arguments import Cadence, CadenceDays, OpaqueJson, integer_between, read_quantity, read_reference
from .refusals import RefusalError

_Order = Annotated[int, integer_between(-limits.COUNTER, limits.COUNTER)]
_Window = Annotated[int, integer_between(0, limits.HOURS)]

_LINE = {
    "variant_id": read_reference,
    "qty": read_quantity,
    "sort_order": reader(_Order | None),
    "is_addon": reader(bool | None),
}
_LINE_NEEDS = frozenset({"variant_id", "qty"})

_TEMPLATE = {
    "cadence_days": reader(CadenceDays | None),
    "cadence": reader(Cadence | None),
    "currency": read_reference,
    "region_code": read_reference,
    "lines": list_of(lambda line: read_fields(line, _LINE, _LINE_NEEDS), limits.TEMPLATE_LINES),
    "size_constraint": reader(OpaqueJson | None),
    "edit_window_hours": reader(_Window | None),
}
_TEMPLATE_NEEDS = frozenset({"currency", "region_code", "lines"})


def require_one_cadence(cadence_days: int | None, cadence: Cadence | None) -> None:
    if (cadence_days is None) == (cadence is None):
        raise InvalidValueError("or cadence is required, and not both", "cadence_days")


def read_template(value: Any) -> Template:
    try:
        fields = read_fields(value, _TEMPLATE, _TEMPLATE_NEEDS)
        require_one_cadence(fields.get("cadence_days"), fields.get("cadence"))
        fields["lines"] = _lines(fields["lines"])
    except InvalidValueError as error:
        error.code = "invalid_template"
        raise
    return Template(**fields)


def _lines(entries: tuple[dict[str, Any], ...]) -> tuple[Line, ...]:
    if not entries:
        raise InvalidValueError("must have at least one line", "lines")
    lines: dict[str, Line] = {}
    for position, entry in enumerate(entries):
        variant, order = entry["variant_id"], entry.get("sort_order")
        if variant in lines:
            raise InvalidValueError("repeats an earlier line's", f"lines[{position}].variant_id")
        lines[variant] = Line(variant, entry["qty"], position if order is None else order, bool(entry.get("is_addon")))
    return tuple(lines.values())


def _read_addon(value: Any) -> Addon:
    fields = read_fields(value, _LINE, _LINE_NEEDS)
    if fields.pop("is_addon", None) is False:
        raise InvalidValueError("must be true, or left out", "is_addon")
    return Addon(**fields)


def require_storable(lines: tuple[Line, ...]) -> None:
    """Refuse an edit whose lines would be past the limits of a template."""
    if len(lines) > limits.TEMPLATE_LINES or any(line.sort_order > limits.COUNTER for line in lines):
        message = f"line would take the template past {limits.TEMPLATE_LINES} lines, or sort_order past its limit"
        raise RefusalError("invalid_template", message, field="line")


def editable_template(subscription: Subscription, now: datetime, variant_id: str | None = None) -> Template:
    """The template, provided that the edit window is open and that it has the variant."""
    if not is_edit_window_open(subscription, now):
        raise RefusalError("edit_window_closed")
    if variant_id is not None and not has_variant(subscription.template.lines, variant_id):
        raise RefusalError("line_not_found")
    return subscription.template


TemplateArgument = Annotated[Template, read_template]
AddonArgument = Annotated[Addon, _read_addon]
