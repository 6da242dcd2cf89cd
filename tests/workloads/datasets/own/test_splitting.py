import random

import pytest

from tests.support.tables import save_lines
from workloads.datasets import DataSettings
from workloads.datasets.own import read_own_files
from workloads.errors import InputError


def rows_of(seed, tangled):
    """Each text has two topics. Tangled, they tie all topics together."""
    rng = random.Random(seed)
    for number in range(300):
        first = rng.randrange(0, 60, 2)
        for topic, case in (
            (first, str.lower),
            (rng.randrange(60) if tangled else first + 1, str.upper),
        ):
            yield {"text": case(f"text {number}"), "topic": f"t{topic}", "label": rng.choice("ab")}


def split(tmp_path, rows, **settings):
    return read_own_files(
        DataSettings(file=str(save_lines(tmp_path / "t.jsonl", rows)), **settings)
    )


def on_one_side_each(dataset, column):
    sides = [set(map(str.lower, each.column(column))) for each in dataset.splits.values()]
    return sum(map(len, sides)) == len(set.union(*sides))


@pytest.mark.parametrize("tangled", [False, True])
@pytest.mark.parametrize("by", ["auto", "topic"])
def test_no_text_is_on_two_sides_and_no_row_goes_unmentioned(tmp_path, by, tangled):
    for seed in range(5):
        dataset = split(tmp_path, rows_of(seed, tangled), split_by=by, split_seed=seed)
        assert on_one_side_each(dataset, "text")
        assert on_one_side_each(dataset, "topic") == (by == "topic")
        assert ("zero_shot" in dataset.test.by_tag()) >= (by == "topic")
        assert len(dataset.test) == pytest.approx(90, abs=20)
        missing = 600 - sum(map(len, dataset.splits.values()))
        assert bool(missing) == (by == "topic" and tangled)
        assert (f"{missing} of 600 rows are left out" in dataset.notes[0]) == bool(missing)


def test_the_seed_decides_the_sides_and_the_order_of_rows_does_not(tmp_path):
    rows = list(rows_of(0, tangled=False))
    draws = [
        split(tmp_path, rows),
        split(tmp_path, rows[::-1]),
        split(tmp_path, rows, split_seed=1),
    ]
    first, reordered, reseeded = (set(each.test.column("text")) for each in draws)
    assert first == reordered != reseeded


def test_a_split_column_is_followed_and_its_leaks_are_pointed_out(tmp_path):
    rows = [{"text": f"t{n}", "label": n % 2, "Set": "Training"} for n in range(20)]
    dataset = split(tmp_path, [*rows, *(row | {"Set": "test"} for row in rows[:10])])
    assert [len(each) for each in dataset.splits.values()] == [17, 3, 10]
    assert any("of 10 test rows have a text that is in train too" in n for n in dataset.notes)
    with pytest.raises(InputError, match="line 21: the split is 'fold 2'"):
        split(tmp_path, [*rows, {"text": "u", "label": 1, "Set": "fold 2"}])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "2 distinct texts are too few"),
        ({"split_by": "topic"}, "not every row has a topic"),
        ({"split_by": "column"}, "no column 'split'"),
    ],
)
def test_what_cannot_be_split_is_refused(tmp_path, settings, message):
    with pytest.raises(InputError, match=f"t.jsonl: .*{message}"):
        split(tmp_path, [{"text": each, "label": each} for each in "ab"], **settings)
