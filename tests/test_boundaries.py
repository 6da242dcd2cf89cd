import ast
import subprocess
import sys
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def imports(path):
    """At the top of a file or inside a function."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            package = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (f"{package}{each.name}".split(".") for each in node.names)


def importers(library):
    paths = [*ROOT.glob("orchestrator/**/*.py"), *ROOT.glob("workloads/**/*.py")]
    found = (path for path in paths if any(name[0] == library for name in imports(path)))
    return {path.parent.relative_to(ROOT).as_posix() for path in found}


def test_the_orchestrators_parts_import_each_other_one_way():
    needs = defaultdict(set)
    for path in ROOT.glob("orchestrator/**/*.py"):
        part = path.relative_to(ROOT).with_suffix("").parts[1]
        needs[part] |= {name[1] for name in imports(path) if name[0] == "orchestrator"} - {part}
    order = list(TopologicalSorter(needs).static_order())  # raises on a cycle
    assert order.index("storage") < order.index("workspace") < order.index("cli")


@pytest.mark.parametrize(
    ("library", "home"), [("ray", "orchestrator/engine"), ("mlflow", "orchestrator/tracking")]
)
def test_one_package_imports_it(library, home):
    assert importers(library) - {"orchestrator/benchmarks"} == {home}


def test_workloads_load_neither_ray_nor_mlflow_nor_the_orchestrator():
    script = """
import importlib, pkgutil, sys, workloads
for module in pkgutil.walk_packages(workloads.__path__, "workloads."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
print(*sys.modules)
"""
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "workloads.models.transformer.encoder" in loaded
    assert not loaded & {"ray", "mlflow", "orchestrator"}
    assert not any(folder.startswith("workloads") for folder in importers("orchestrator"))
