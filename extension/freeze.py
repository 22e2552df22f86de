"""python -m extension.freeze: release this version. Commit the two files that it writes."""

from . import ROOT
from .script import Script

script = Script()
script.files()  # Only what builds, and can be reached from every earlier release.
print(f"Froze {script.release.freeze(ROOT).relative_to(ROOT)}")
