"""How a command ends."""

from enum import IntEnum


class Exit(IntEnum):
    DONE = 0
    #: It ran to its end, and found something that a person must look at.
    FINDINGS = 1
    BAD_INPUT = 2
    SERVER = 3


class CommandError(Exception):
    """An ordinary error: its message is all that the user sees."""

    def __init__(self, message: str, code: Exit = Exit.BAD_INPUT) -> None:
        super().__init__(message)
        self.code = code
