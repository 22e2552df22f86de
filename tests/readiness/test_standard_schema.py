"""The validator protocol, with pydantic behind it and with nothing behind it."""

import asyncio
from types import SimpleNamespace

import pydantic
import pytest

from openlup.standard_schema import Invalid, Issue, StandardSchema, Valid, validate


class PydanticSchema:
    version = 1
    vendor = "pydantic"

    def __init__(self, model):
        self.model = model

    def validate(self, value):
        try:
            return Valid(self.model.model_validate(value))
        except pydantic.ValidationError as error:
            return Invalid(tuple(Issue(each["msg"], each["loc"]) for each in error.errors()))


class Line(pydantic.BaseModel):
    qty: pydantic.PositiveInt


class Order(pydantic.BaseModel):
    lines: list[Line]


def returning(result, version=1):
    return SimpleNamespace(version=version, vendor="test", validate=lambda value: result)


def test_a_validator_needs_only_the_right_attributes():
    assert isinstance(PydanticSchema(Order), StandardSchema)
    assert not isinstance(Order, StandardSchema)


def test_pydantic_gives_the_converted_value():
    result = asyncio.run(validate(PydanticSchema(Order), {"lines": [{"qty": "2"}]}))
    assert result == Valid(Order(lines=[Line(qty=2)]))


def test_pydantic_gives_a_message_and_a_path_for_each_fault():
    result = asyncio.run(validate(PydanticSchema(Order), {"lines": [{"qty": 0}, {}]}))
    assert [issue.path for issue in result.issues] == [("lines", 0, "qty"), ("lines", 1, "qty")]
    assert "greater than 0" in result.issues[0].message


def test_an_async_validator_is_awaited():
    async def double(value):
        await asyncio.sleep(0)
        return Valid(value * 2)

    schema = SimpleNamespace(version=1, vendor="test", validate=double)
    assert asyncio.run(validate(schema, 2)) == Valid(4)


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (SimpleNamespace(value=None, issues=None), Valid(None)),
        (SimpleNamespace(value=1, issues=[]), Invalid(())),
        (SimpleNamespace(issues=[SimpleNamespace(message="no", path=None)]), Invalid((Issue("no"),))),
    ],
)
def test_a_result_of_any_class_is_read_by_its_attributes(result, expected):
    assert asyncio.run(validate(returning(result), 1)) == expected


@pytest.mark.parametrize(
    ("schema", "message"), [(returning(Valid(1), version=2), "version 2"), (returning(True), "neither")]
)
def test_a_validator_that_breaks_the_protocol_is_an_error(schema, message):
    with pytest.raises(TypeError, match=message):
        asyncio.run(validate(schema, 1))
