"""Runs inside the server, as the body of `openlup_internal.load_python`: makes the embedded package importable."""

import marshal
import sys
import zlib
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType


def compile_all(packed_source: bytes) -> bytes:
    """Each module as (is a package, bytecode), for this interpreter."""
    import json

    modules = {}
    for path, source in json.loads(zlib.decompress(packed_source)).items():
        code = compile(source, f"openlup/{path}", "exec", optimize=2)
        name = ("/" + path).removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        modules[name] = path.endswith("__init__.py"), marshal.dumps(code)
    return zlib.compress(marshal.dumps(modules))


class EmbeddedPackage:
    """Finds and runs modules as they are imported, so that a connection pays only for those that it uses."""

    def __init__(self, package: str, compiled: bytes) -> None:
        self.modules = {package + name: entry for name, entry in marshal.loads(zlib.decompress(compiled)).items()}

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self.modules:
            return None
        return ModuleSpec(name, self, is_package=self.modules[name][0])  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(marshal.loads(self.modules[module.__name__][1]), module.__dict__)


def install(package: str, compiled: bytes) -> Callable[[str], ModuleType]:
    sys.meta_path.insert(0, EmbeddedPackage(package, compiled))
    return lambda module: import_module(f"{package}.{module}")
