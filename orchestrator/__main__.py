"""How a submitted job starts, on a Python of which nothing is known yet."""

import sys

from orchestrator.conventions import BAD_INPUT
from orchestrator.engine.node_checks import unfit_python

if problem := unfit_python():
    print(f"Error: {problem}", file=sys.stderr)
    sys.exit(BAD_INPUT)

from orchestrator.cli import main

main()
