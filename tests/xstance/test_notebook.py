"""Functions and tables of a running session, as the files that a sweep's process is given."""

import linecache
import sys
from pathlib import Path
from types import ModuleType

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from workloads.errors import InputError
from workloads.plugins import registration
from xstance import notebook
from xstance.running import _Inputs

CELL = """
import numpy as np
import torch
import xstance as xs
from math import sqrt

WEIGHTS = np.array([1.0, 2.0])
OPTIONS = {"shift": 3, "words": {"b", "a"}}

def helper(x, times=OPTIONS["shift"]):
    return x * times + float(WEIGHTS.sum())

@xs.metric(better="lower")
def mine(view, *, top: int = 1):
    return sqrt(helper(view)) + len(OPTIONS["words"]) + top

def factory(scale):
    @xs.penalty
    def made(view):
        return view * scale
    return made
"""


@pytest.fixture
def run_cell(monkeypatch):
    """As a notebook's kernel does, which keeps each cell's source in `linecache`."""
    main = ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", main)

    def run(text):
        name = f"<cell {hash(text)}>"
        linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
        exec(compile(text, name, "exec"), vars(main))
        return main

    return run


def imported(folder, function):
    file = _Inputs(str(folder / "runs")).plain(function)
    plugins = registration.load([file], folder)
    return plugins.functions[function.__name__].declaration, plugins.versions


def test_a_function_goes_with_its_helpers_and_constants_as_they_are_now(tmp_path, run_cell):
    main = run_cell(CELL)
    copy, before = imported(tmp_path, main.mine)
    assert (copy.function(2), copy.better) == (main.mine(2), "lower") == (6, "lower")
    assert imported(tmp_path, main.factory(5))[0].function(2) == 10

    run_cell("# run again\n" + CELL)
    assert imported(tmp_path, main.mine)[1] == before
    run_cell("WEIGHTS[0] = 8")
    copy, after = imported(tmp_path, main.mine)
    assert (copy.function(2), after == before) == (7, False)
    assert notebook.functions_named_in({"analyses": ["mine"]}) == [main.mine]


def test_a_value_that_has_no_source_is_named(tmp_path, run_cell):
    main = run_cell(CELL + "WEIGHTS = torch.nn.Linear(1, 1)")
    with pytest.raises(InputError, match="uses WEIGHTS, a Linear, which cannot be written"):
        imported(tmp_path, main.mine)


def test_tables_become_files(tmp_path):
    rows = [{"text": "a", "label": "x"}, {"text": "b", "label": "y"}]
    splits = {"train": pd.DataFrame(rows), "validation": pa.Table.from_pylist(rows), "test": rows}
    given = {"defaults": {"data": splits}, "extra_tests": {"other": pd.DataFrame(rows)}}
    plain = _Inputs(str(tmp_path / "runs")).plain(given)
    files = [*plain["defaults"]["data"].values(), plain["extra_tests"]["other"]]
    assert list(plain["defaults"]["data"]) == ["train", "dev", "test"]
    assert [pq.read_table(Path(file)).to_pylist() for file in files] == [rows] * 4


def test_wrappers_submodules_and_files_go_too(tmp_path, run_cell, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("words.txt").write_text("seven")
    main = run_cell("""
import functools, re, torch, xstance, xml.dom.minidom
from numpy import log2

def times(n):
    def decorate(f):
        @functools.wraps(f)
        def wrapper(x):
            return n * f(x)
        return wrapper
    return decorate

@functools.cache
def raw(x):
    return log2(x)

scaled, WORD, DEVICE = times(5)(raw), re.compile("e"), torch.device("cpu")

@xstance.metric
def mine(view):
    assert xml.dom.minidom.Node and DEVICE.type == "cpu"
    return scaled(view) + len(WORD.findall(open("words.txt").read()))
""")
    copy, before = imported(tmp_path, main.mine)
    assert copy.function(8) == main.mine(8) == 17
    Path("words.txt").write_text("eleven")
    assert imported(tmp_path, main.mine)[1] != before
