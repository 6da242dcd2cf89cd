"""The entry point of a submitted job. It checks the cluster's Python before importing the rest."""

import sys

from orchestrator.conventions import BAD_INPUT
from orchestrator.engine.node_checks import python_problem

if problem := python_problem():
    print(f"Error: {problem}", file=sys.stderr)
    sys.exit(BAD_INPUT)

from orchestrator.cli import main

main()
