"""Released versions, frozen in `extension/released`: each one's script, and a record of what it was made from."""

import hashlib
import json
from pathlib import Path
from typing import NamedTuple


class FrozenError(Exception):
    pass


def sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _folder(root: Path) -> Path:
    return root / "extension" / "released"


class Release(NamedTuple):
    version: str
    script: str
    sources_sha256: str
    #: The hash of each, by file name.
    migrations: dict[str, str]
    views_and_guards: str

    @property
    def file_name(self) -> str:
        return f"openlup--{self.version}.sql"

    def require_kept_by(self, tree: "Release") -> None:
        """Databases have already run what was released, so an edit to it would never reach them."""
        for name, frozen in self.migrations.items():
            if tree.migrations.get(name) != frozen:
                raise FrozenError(f"migration {name} was released in {self.version}: put it back, and add a new one")
        if tree.version == self.version and tree.sources_sha256 != self.sources_sha256:
            raise FrozenError(
                f"{self.version} is released and the code has changed since: "
                "raise the version in openlup.control and python/openlup/__init__.py"
            )

    def freeze(self, root: Path) -> Path:
        path = _folder(root) / self.file_name
        if path.with_suffix(".json").exists():
            raise FrozenError(f"{self.version} is already released")
        record = self._asdict()
        record["script_sha256"] = sha256(record.pop("script"))
        path.parent.mkdir(exist_ok=True)
        path.write_text(self.script, "utf-8")
        path.with_suffix(".json").write_text(json.dumps(record, indent=2) + "\n", "utf-8")
        return path


def read_all(root: Path) -> list[Release]:
    found = []
    for path in sorted(_folder(root).glob("*.json")):
        record, script = json.loads(path.read_text("utf-8")), path.with_suffix(".sql").read_text("utf-8")
        if record.pop("script_sha256") != sha256(script):
            raise FrozenError(f"{path.stem}.sql has been edited since it was released: put it back")
        found.append(Release(script=script, **record))
    return found
