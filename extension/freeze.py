"""python -m extension.freeze: release this version. Commit the two files that it writes."""

from . import ROOT, updates
from .script import Script

script = Script()
# Only what builds, can be reached from every earlier release, and can itself be updated.
script.files()
updates.update(script.release, script.code)
print(f"Froze {script.release.freeze(ROOT).relative_to(ROOT)}")
