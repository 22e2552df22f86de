"""The extension's control file and scripts: those that the wheel carries, or those of the checkout as it is now."""

import subprocess
import sys
import tempfile
from pathlib import Path

from .failure import CommandError

_PACKAGE = Path(__file__).resolve().parent.parent


def _read(folder: Path) -> dict[str, str]:
    return {path.name: path.read_text("utf-8") for path in sorted(folder.iterdir())}


def extension_files() -> dict[str, str]:
    if (_PACKAGE / "built_extension").is_dir():
        return _read(_PACKAGE / "built_extension")
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "extension", folder]
        build = subprocess.run(command, cwd=_PACKAGE.parent.parent, capture_output=True, text=True)
        if build.returncode:
            cause = build.stderr.strip().rpartition("\n")[2]
            raise CommandError(f"can't build the extension from this checkout, which takes pglast: {cause}")
        return _read(Path(folder))
