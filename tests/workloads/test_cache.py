import os
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pyarrow as pa
import pytest

from workloads.cache import Cache
from workloads.text.examples import Split


def ask(folder):
    def make():
        time.sleep(0.2)
        return pa.table({"maker": [os.getpid()] * 100_000})

    return Cache(folder).table("shared", make)["maker"].unique().to_pylist()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_processes_that_ask_at_once_get_one_table(tmp_path):
    with ProcessPoolExecutor(4, get_context("fork")) as pool:
        answers = list(pool.map(ask, [tmp_path] * 4))
    assert len(answers[0]) == 1
    assert answers == [answers[0]] * 4


def test_a_failure_leaves_nothing_and_a_damaged_file_is_made_again(tmp_path):
    cache, table = Cache(tmp_path), pa.table({"x": range(1000)})
    with pytest.raises(ZeroDivisionError):
        cache.table("t", lambda: 1 / 0)
    assert not list(tmp_path.glob("*.arrow"))
    cache.table("t", lambda: table)
    (path,) = tmp_path.glob("*.arrow")
    path.write_bytes(path.read_bytes()[:-20])
    assert cache.get("t") is None
    assert cache.table("t", lambda: table) == table


def test_a_deferred_cache_writes_only_when_flushed(tmp_path):
    cache = Cache(tmp_path / "cache", defer=True)
    table = cache.table("t", lambda: pa.table({"x": [1]}))
    assert cache.get("t") == table
    assert not (tmp_path / "cache").exists()
    cache.flush()
    assert Cache(tmp_path / "cache").get("t") == table


def test_tokens_are_made_once_and_mapped_not_copied(any_model, sample, tmp_path, monkeypatch):
    fresh = any_model.tokenise(sample.train)
    stored = Split(sample.train.table, sample.train.digest, Cache(tmp_path))
    any_model.tokenise(stored)
    monkeypatch.delattr(type(any_model.tokenizer), "__call__")
    before = pa.total_allocated_bytes()
    mapped = any_model.tokenise(stored)
    assert pa.total_allocated_bytes() - before < mapped.tokens.ids.nbytes / 4
    for ours, theirs in zip(mapped.tokens, fresh.tokens, strict=True):
        np.testing.assert_array_equal(ours, theirs)
        assert not ours.flags.writeable
