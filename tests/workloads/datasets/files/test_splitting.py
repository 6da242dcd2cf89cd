import random
from collections import Counter

import pytest

from tests.support.tables import save_lines
from workloads.datasets import DataSettings
from workloads.datasets.store import DataStore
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


def split(tmp_path, rows, /, **settings):
    return DataStore().load(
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


def test_a_split_column_is_followed(tmp_path):
    rows = [
        {"text": f"t{n}", "label": n % 2, "Set": "Training" if n < 40 else "test"}
        for n in range(50)
    ]
    assert [len(each) for each in split(tmp_path, rows).splits.values()] == [34, 6, 10]
    with pytest.raises(InputError, match="line 51: the split is 'fold 2'"):
        split(tmp_path, [*rows, {"text": "u", "label": 1, "Set": "fold 2"}])


@pytest.mark.parametrize(
    ("sides", "used"),
    [(["train", "dev", "test"], "test"), (["train", "dev"], "dev"), (["train"], "train")],
)
def test_a_finished_model_is_tested_on_the_rows_that_the_file_holds_out(tmp_path, sides, used):
    rows = [{"text": f"{side} {n}", "label": n, "split": side} for side in sides for n in range(2)]
    settings = DataSettings(test=str(save_lines(tmp_path / "t.jsonl", rows)))
    dataset = DataStore().load(settings)
    assert dataset.test.column("text") == [f"{used} 0", f"{used} 1"]
    said = f"Only the {used} rows of t.jsonl are used, by its split column."
    assert (said in dataset.notes) == (len(sides) > 1)
    whole = DataStore().load(settings.model_copy(update={"split_by": "text"}))
    assert len(whole.test) == len(rows)


def lopsided(sizes, **more):
    labels = (label for label, size in sizes.items() for _ in range(size))
    return [{"text": f"text {n}", "label": label, **more} for n, label in enumerate(labels)]


def counts(rows):
    return dict(Counter(rows.column("label")))


@pytest.mark.parametrize("seed", range(10))
def test_every_side_has_every_class_in_its_proportion(tmp_path, seed):
    dataset = split(tmp_path, lopsided({"a": 200, "b": 60, "rare": 3, "lone": 1}), split_seed=seed)
    assert counts(dataset.dev) == counts(dataset.test) == {"a": 30, "b": 9, "rare": 1}
    assert counts(dataset.train) == {"a": 140, "b": 42, "rare": 1, "lone": 1}


def test_a_fraction_is_that_share_of_each_class_whatever_is_annotated(tmp_path):
    rows = lopsided({"a": 200, "b": 100, "rare": 5})
    rows = [row | {"rationale": "1 0"} if row["label"] == "b" else row for row in rows]
    tenth, half, exact = (
        split(tmp_path, rows, **each).train
        for each in ({"fraction": 0.1}, {"fraction": 0.5}, {"rows": 43})
    )
    assert counts(tenth) == {"a": 13, "b": 7, "rare": 1}
    assert counts(exact) == {"a": 28, "b": 14, "rare": 1}
    assert set(tenth.column("id")) < set(exact.column("id")) < set(half.column("id"))
    assert counts(split(tmp_path, rows, fraction=0.1, keep_annotated=True).train)["b"] == 70
    for count, message in ((2, "too few for 3 labels"), (214, "more than the 213 training rows")):
        with pytest.raises(InputError, match=f"data.rows {count} .*{message}"):
            split(tmp_path, rows, rows=count)
    with pytest.raises(InputError, match=r"either data\.rows or data\.fraction"):
        DataSettings.from_config("data", {"data.name": "sst", "data.rows": 9, "data.fraction": 0.5})


def test_rows_that_were_trained_or_chosen_on_are_not_scored(tmp_path):
    def row(number, side, topic="zoos"):
        return {"text": f"text {number}", "topic": topic, "label": number % 2, "split": side}

    rows = [row(n, "train") for n in range(10)] + [row(n, "dev") for n in range(9, 14)]
    rows += [row(n, "test") for n in (0, 13, 20, 21)] + [row(1, "test", "trams")]
    rows[-5]["text"] = "TEXT  0"
    dataset = split(tmp_path, rows)
    assert dataset.dev.column("text") == [f"text {n}" for n in range(10, 14)]
    assert dataset.test.column("text") == ["text 20", "text 21", "text 1"]
    assert any("2 of 5 test rows are in train or dev too" in note for note in dataset.notes)
    kept = split(tmp_path, rows, keep_leaked=True)
    assert (len(kept.dev), len(kept.test)) == (5, 5)
    assert any("2 of 5 test rows have a text that is in train too" in note for note in kept.notes)
    with pytest.raises(InputError, match=r"none is left to score.*data\.keep_leaked: true"):
        split(tmp_path, rows[:-3])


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


@pytest.mark.parametrize("seed", range(8))
def test_topics_are_split_so_that_every_side_has_every_class(tmp_path, seed):
    labels = ["ab"] * 6 + ["abc"] * 4 + ["a"] * 4
    rows = [
        {"text": f"text {topic} {n}", "topic": f"t{topic}", "label": own[n % len(own)]}
        for topic, own in enumerate(labels)
        for n in range(12)
    ]
    dataset = split(tmp_path, rows, split_by="topic", split_seed=seed)
    assert on_one_side_each(dataset, "topic")
    assert [each.classes for each in dataset.splits.values()] == [3, 3, 3]


def test_topics_that_leave_a_side_one_class_are_refused(tmp_path):
    rows = [{"text": f"text {n}", "topic": f"t{n % 3}", "label": "aab"[n % 3]} for n in range(9)]
    with pytest.raises(InputError, match=r"two labels; set data\.split_by: text"):
        split(tmp_path, rows, split_by="topic")
