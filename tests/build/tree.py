"""A copy of the source tree that a test can edit, release and build."""

import os
import re
import shutil
import subprocess
import sys

from extension import ROOT


class BuildError(Exception):
    pass


class Tree:
    def __init__(self, root):
        self.root = root
        for folder in ("extension", "python", "sql"):
            shutil.copytree(ROOT / folder, root / folder, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "openlup.control", root)

    def write(self, path, text):
        (self.root / path).write_text(text)

    def edit(self, path, pattern, replacement):
        text, found = re.subn(pattern, replacement, (self.root / path).read_text(), count=1)
        assert found, f"{path} has no {pattern}"
        self.write(path, text)

    def set_version(self, version):
        for path in ("openlup.control", "python/openlup/__init__.py"):
            self.edit(path, r"(version_* = .)[\w.]+", rf"\g<1>{version}")

    def add_migration(self, text):
        number = len(list(self.root.glob("sql/migrations/*.sql"))) + 1
        self.write(f"sql/migrations/{number:04}_trial.sql", text)

    def _run(self, *arguments, **variables):
        # Without -B, an edit made within a second of a build could be hidden by that build's bytecode.
        done = subprocess.run(
            [sys.executable, "-B", "-m", *arguments],
            cwd=self.root,
            env=os.environ | variables,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise BuildError(done.stderr)

    def freeze(self):
        self._run("extension.freeze")

    def build(self, **variables):
        self._run("extension", "build", **variables)
        return {path.name: path.read_text() for path in self.root.glob("build/*")}
