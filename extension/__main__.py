"""python -m extension FOLDER: write the control file and the scripts there."""

import sys
from pathlib import Path

from .script import Script

Script().write(Path(sys.argv[1]))
