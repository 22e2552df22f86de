"""The build: it turns `sql/` and `python/` into the extension's script. Run it with `python -m extension`."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# The bindings must come from this tree's Python, whatever else is installed.
sys.path.insert(0, str(ROOT / "python"))
