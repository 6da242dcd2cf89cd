import pytest

from workloads.datasets import DataSettings


@pytest.mark.parametrize(
    ("fraction", "title"),
    [(1.0, "sst"), (0.1, "sst 10%"), (0.07, "sst 7%"), (0.025, "sst 2.5%"), (0.001, "sst 0.1%")],
)
def test_the_title_tells_small_fractions_apart(fraction, title):
    assert DataSettings(name="sst", fraction=fraction).title == title
