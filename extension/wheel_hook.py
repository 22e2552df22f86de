"""Puts the built extension in the wheel, so that an installed package needs no checkout, make or pglast."""

import subprocess
import sys
import tempfile
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class WheelHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._folder = tempfile.TemporaryDirectory()
        # An editable install builds from its checkout each time, so that it never has a stale script.
        if version != "editable":
            subprocess.run([sys.executable, "-m", "extension", self._folder.name], cwd=self.root, check=True)
            build_data["force_include"][self._folder.name] = "openlup/built_extension"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._folder.cleanup()
