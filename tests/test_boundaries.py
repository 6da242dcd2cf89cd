import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def importers(library):
    """The folders whose source imports a library, at the top of a file or inside a function."""
    folders = set()
    for path in [*ROOT.glob("orchestrator/**/*.py"), *ROOT.glob("workloads/**/*.py")]:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if hasattr(node, "module") else [a.name for a in node.names]
                if any(name.partition(".")[0] == library for name in names):
                    folders.add(path.parent.relative_to(ROOT).as_posix())
    return folders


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
