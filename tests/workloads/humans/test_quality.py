from collections import Counter
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from crowdtruth.models.metrics import Metrics
from scipy.sparse import csr_array

from workloads.humans.quality import crowd_truth, krippendorff_alpha

WORDS = 6

# From Krippendorff's "Computing Krippendorff's Alpha-Reliability" (2011): four observers' values.
PUBLISHED_UNITS = [
    [1, 1, 1], [2, 2, 3, 2], [3, 3, 3, 3], [3, 3, 3, 3], [2, 2, 2, 2], [1, 2, 3, 4],
    [4, 4, 4, 4], [1, 1, 2, 1], [2, 2, 2, 2], [5, 5, 5], [1, 1], [3],
]  # fmt: skip


def by_the_package(marks, workers, units):
    votes = [Counter({f"w{i}": row[i] for i in np.flatnonzero(row)}) for row in marks]
    totals = {
        u: sum((v for v, own in zip(votes, units, strict=True) if own == u), Counter())
        for u in units
    }
    frames = {
        "judgments": pd.DataFrame({"unit": units, "worker": workers, "marks": votes}),
        "units": pd.DataFrame({"marks": pd.Series(totals)}),
        "workers": pd.DataFrame(index=np.unique(workers)),
    }
    found = Metrics.run(frames, SimpleNamespace(output={"marks": "marks"}, open_ended_task=True))
    return found["workers"]["wqs"].sort_index(), found["units"]["uqs"].sort_index()


@pytest.mark.parametrize("seed", range(12))
def test_quality_is_the_crowdtruth_packages(seed):
    rng = np.random.default_rng(seed)
    crews = [rng.choice(5, rng.integers(1, 5), replace=False) for _ in range(8)]
    workers = np.unique(np.hstack(crews), return_inverse=True)[1]
    units = np.repeat(np.arange(len(crews)), list(map(len, crews)))
    marks = np.zeros((len(units), WORDS * len(crews)))
    for row, unit in zip(marks, units, strict=True):
        words = rng.choice(WORDS, rng.integers(1, 5), replace=False)
        row[unit * WORDS + words] = rng.integers(1, 4, len(words)) if seed % 2 else 1
    of_workers, of_units = by_the_package(marks, workers, units)
    ours = crowd_truth(csr_array(marks), workers, units)
    assert ours.of_workers == pytest.approx(of_workers.to_numpy(), abs=1e-6)
    assert ours.of_units == pytest.approx(of_units.to_numpy(), abs=1e-6)


@pytest.mark.parametrize(("ordinal", "published"), [(False, 0.743), (True, 0.815)])
def test_alpha_is_the_published_one(ordinal, published):
    assert krippendorff_alpha(PUBLISHED_UNITS, ordinal=ordinal) == pytest.approx(
        published, abs=5e-4
    )


@pytest.mark.parametrize("units", [[], [[1], [2]], [[3, 3], [3, 3], [1]]])
def test_there_is_no_alpha_without_pairs_that_vary(units):
    assert krippendorff_alpha(units, ordinal=True) is None
