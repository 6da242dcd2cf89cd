"""Run the model benchmarks of `xstance bench` from a checkout that is not installed."""

import argparse
import json
import sys
from functools import partial

from workloads.benchmarks import BENCHMARKS
from workloads.benchmarks.timing import document
from workloads.errors import InputError

parser = argparse.ArgumentParser(prog="python -m workloads.benchmarks", description=__doc__)
parser.add_argument("names", nargs="+", choices=BENCHMARKS)
parser.add_argument("--repeats", type=int, choices=range(1, 1001), metavar="ROUNDS")
parser.add_argument("--json", action="store_true", help="print a line of JSON for each")
arguments = parser.parse_args()
for name in arguments.names:
    try:
        shapes = BENCHMARKS[name](arguments.repeats, partial(print, file=sys.stderr))
    except InputError as error:
        parser.error(str(error))
    text = "\n\n".join(each.text() for each in shapes)
    print(json.dumps(document(name, shapes)) if arguments.json else f"{text}\n", flush=True)
