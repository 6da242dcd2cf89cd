"""`xstance bench --json`, for a bare checkout."""

import argparse
import json
import sys

from workloads.benchmarks import BENCHMARKS

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("name", choices=BENCHMARKS)
parser.add_argument("--repeats", type=int)
arguments = parser.parse_args()
comparison = BENCHMARKS[arguments.name](
    arguments.repeats, lambda line: print(line, file=sys.stderr)
)
print(json.dumps({"benchmark": arguments.name, **comparison.document()}, indent=2))
