"""Limits on input. The build copies some into SQL, which checks the first four before Python runs."""

from datetime import UTC, datetime

BATCH_COMMANDS = 10_000
BATCH_BYTES = 16 * 1024 * 1024
COMMAND_BYTES = 256 * 1024
JSON_DEPTH = 32

OPAQUE_JSON_CHARACTERS = 64 * 1024
TEMPLATE_LINES = 200
#: Short enough that an attempt's key, which starts with the id, fits the 255 characters that providers allow.
SUBSCRIPTION_ID_CHARACTERS = 200
REFERENCE_CHARACTERS = 255
FREE_TEXT_CHARACTERS = 2000
QUANTITY = 1_000_000
COUNTER = 1_000_000_000
CADENCE = {"day": 3660, "week": 520, "month": 120, "year": 10}
HOURS = 87_840

#: The top stays far enough below year 10000 that a date computed from any accepted instant can be stored.
EARLIEST = datetime(1900, 1, 1, tzinfo=UTC)
LATEST = datetime(9000, 1, 1, tzinfo=UTC)
