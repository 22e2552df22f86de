"""python -m openlup: the same as the `openlup` command."""

from .cli import main

main()
