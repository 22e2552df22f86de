"""Writing a file whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from .failure import CommandError


@contextmanager
def replacing(path: Path, encoding: str) -> Iterator[TextIO]:
    """A new file, for its owner's eyes only, that takes the place of `path` once it is complete."""
    if path.exists() and not path.is_file():  # A device or a pipe, such as /dev/stdout.
        with path.open("w", encoding=encoding, newline="") as stream:
            yield stream
        return
    target = path.resolve()
    try:
        descriptor, draft = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
    except OSError as error:
        raise CommandError(f"can't write {path}: {error.strerror}") from error
    try:
        with os.fdopen(descriptor, "w", encoding=encoding, newline="") as stream:
            yield stream
        Path(draft).replace(target)
    finally:
        Path(draft).unlink(missing_ok=True)
