"""Checking a policy before it is saved."""

from ..commands.arguments import read_reference
from ..commands.policy import DEFAULT_NAME, read_policy
from ..commands.refusals import bad_input
from ..subscription.codec import InvalidValueError, read_fields, to_json
from ..subscription.json_text import dumps, loads

_ARGUMENTS = {"name": read_reference, "settings": read_policy}


def check_policy(arguments: str) -> str:
    """A result whose value has every setting filled in, so that a later change of a default can't alter it."""
    try:
        fields = read_fields(loads(arguments), _ARGUMENTS, frozenset(_ARGUMENTS))
        if fields["name"] == DEFAULT_NAME:
            raise InvalidValueError(f"can't be {DEFAULT_NAME!r}, which is built in", "name")
    except InvalidValueError as error:
        return dumps(bad_input(error).result)
    return dumps({"ok": True, "value": {"name": fields["name"], "settings": to_json(fields["settings"])}})
