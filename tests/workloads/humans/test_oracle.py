import json
import random

import pytest

from tests.support.tables import WAYS
from workloads.datasets.files.records import Remarks
from workloads.datasets.files.settings import OwnFiles
from workloads.errors import InputError
from workloads.humans.judgements import JudgementFile
from workloads.humans.oracle import Oracle, group_judgements
from workloads.text.examples import Span

TEXT = "Zoos are cruel, truly"
ZOOS, ARE, CRUEL, TRULY = [0, 4], [5, 8], [9, 14], [16, 21]


def said(worker, label, *spans, text=TEXT, **more):
    return {"worker": worker, "text": text, "label": label, "rationale": list(spans), **more}


def combine(path, rows=None, **named):
    if rows is not None:
        path = path / "j.jsonl"
        path.write_text("\n".join(map(json.dumps, rows)))
    remarks = Remarks()
    file = JudgementFile(path, OwnFiles(file=str(path)), named, remarks)
    return Oracle.of(group_judgements(file, (), remarks), remarks), " ".join(remarks)


def scores(oracle, unit=0):
    text = oracle.units[unit].example.text
    return {text[start:end]: score for start, end, score in oracle.rationales[unit]}


def test_marks_are_summed_by_quality_and_a_dissenters_are_dropped(tmp_path):
    """Two workers with a cosine of 1/√2 each have a quality of 1/√2 × 1/√2."""
    rows = [said("a", "con", [0, 8]), said("b", "Con.", [1, 3]), said("c", "pro", TRULY)]
    oracle, _ = combine(tmp_path, rows)
    assert scores(oracle) == pytest.approx({"Zoos": 1, "are": 0.5})
    assert oracle.workers == [
        ("a", 1, 0, pytest.approx(0.5)),
        ("b", 1, 0, pytest.approx(0.5)),
        ("c", 1, 1, None),
    ]
    assert (oracle.units[0].label, oracle.units[0].disputed) == ("con", False)


def test_a_gold_label_stands_against_the_majority_and_the_example_is_disputed(tmp_path):
    rows = [said("a", "con", ZOOS), said("b", "con", ZOOS), said("c", "pro", TRULY)]
    oracle, warnings = combine(tmp_path, [row | {"gold_label": "pro"} for row in rows])
    assert (oracle.units[0].label, oracle.units[0].disputed) == ("pro", True)
    assert scores(oracle) == {"truly": 1}
    assert "rests on one worker" in warnings


def test_unnamed_workers_weigh_the_same(tmp_path):
    rows = [said("", "con", ZOOS, CRUEL), said("", "con", CRUEL), said("", "con")]
    oracle, _ = combine(tmp_path, rows)
    assert (scores(oracle), oracle.workers) == ({"Zoos": 1, "cruel": 2}, [])


def test_a_lone_worker_gets_the_mean_quality_and_a_repeat_replaces(tmp_path):
    rows = [said("a", "con", TRULY), said("a", "con", [0, 8]), said("b", "con", ZOOS)]
    oracle, warnings = combine(tmp_path, [*rows, said("c", "pro", ZOOS, text="Zoos help")])
    assert scores(oracle) == pytest.approx({"Zoos": 1, "are": 0.5})
    assert scores(oracle, 1) == pytest.approx({"Zoos": 0.5})
    assert "line 2: a worker judged an example again" in warnings
    assert "line 4: a worker shares no example" in warnings


def test_workers_who_agree_on_nothing_still_count(tmp_path):
    oracle, _ = combine(tmp_path, [said("a", "con", ZOOS), said("b", "con", CRUEL)])
    assert scores(oracle)["Zoos"] == scores(oracle)["cruel"] > 0


def test_tied_labels_are_disputed_and_left_out_aloud(tmp_path):
    rows = [said("a", "con", ZOOS), said("b", "pro", ARE), said("a", "pro", ZOOS, text="Zoos")]
    oracle, warnings = combine(tmp_path, rows)
    assert (oracle.units[0].label, oracle.units[0].disputed) == ("", True)
    assert "line 1: the workers' labels are tied" in warnings


@pytest.mark.parametrize(
    ("row", "error"),
    [
        (said("b", "con", [9, 99]), "line 2: the span .* is not within"),
        (said("", "con", ZOOS), "line 2: either every judgement names its worker"),
        (said("b", "con", text=" "), "line 2: 'text' is missing"),
        (said("b", "", ZOOS, text="Zoos"), "line 2: the example has no label"),
        (said("b", "con", word_indices="1,4"), "line 2: '4' is not a word's position, from 0 to 3"),
    ],
)
def test_a_bad_judgement_is_named(tmp_path, row, error):
    with pytest.raises(InputError, match=error):
        combine(tmp_path, [said("a", "con", ZOOS), row])


def test_labels_of_another_vocabulary_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"chose \['Against'\], and the gold label is 'con'"):
        combine(tmp_path, [said("a", "Against", ZOOS, gold="con")])


def test_every_annotation_of_a_label_studio_task_is_a_judgement(tmp_path):
    def annotation(worker, label, start, end):
        values = [{"choices": [label]}, {"start": start, "end": end, "labels": ["important"]}]
        return {"completed_by": worker, "result": [{"value": value} for value in values]}

    annotations = [
        annotation(1, "con", *ZOOS),
        annotation({"id": 2, "email": "b@example.org"}, "con", 0, 8),
        annotation(3, "pro", *TRULY),
        {"completed_by": 4, "was_cancelled": True, "result": []},
    ]
    data = {"example_id": "x", "text": TEXT, "how_many": "Mark 1 word."}
    oracle, warnings = combine(tmp_path, [{"id": 9, "data": data, "annotations": annotations}])
    assert scores(oracle) == pytest.approx({"Zoos": 1, "are": 0.5})
    assert [worker.name for worker in oracle.workers] == ["1", "3", "b@example.org"]
    assert oracle.units[0].example.id == "x"
    assert "its worker skipped" in warnings
    assert "too few or too many words" in warnings


@pytest.mark.parametrize("way", WAYS)
def test_neither_the_format_nor_the_order_matters(tmp_path, way):
    rng = random.Random(way)
    rows = [
        said(f"w{worker}", "con", *rng.sample([ZOOS, ARE, CRUEL, TRULY], 2), text=f"{TEXT} {unit}")
        for unit in range(6)
        for worker in rng.sample(range(5), 3)
    ]
    WAYS[way](tmp_path / way, rng.sample(rows, len(rows)))
    found = [combine(tmp_path, rows)[0], combine(tmp_path / way)[0]]
    first, second = ({u.example.text: scores(o, n) for n, u in enumerate(o.units)} for o in found)
    assert second == {text: pytest.approx(own, rel=1e-5) for text, own in first.items()}


def test_real_esnli_highlights_are_counted(real_file):
    oracle, _ = combine(real_file("own/esnli/annotations_esnli.jsonl"))
    assert (len(oracle.units), oracle.workers) == (1002, [])
    assert oracle.units[1].example.id == "2677109430.jpg#1r1e"
    assert oracle.rationales[1][:2] == (Span(5, 11, 1), Span(12, 17, 2))


def test_label_studios_flat_exports_have_the_newest_first_and_unannotated_tasks(tmp_path):
    rows = [
        said("a", "con", CRUEL, annotation_id=12),
        said("a", "con", ZOOS, annotation_id=9),
        said("", "", text="Trams", annotation_id=""),
    ]
    oracle, warnings = combine(tmp_path, rows)
    assert (len(oracle.units), scores(oracle)) == (1, {"cruel": 1})
    assert "line 3: a task that nobody has annotated" in warnings


def test_an_answer_of_reject_is_a_label_like_any_other(tmp_path):
    oracle, _ = combine(tmp_path, [{"text": TEXT, "answer": "reject", "spans": [CRUEL]}])
    assert oracle.units[0].label == "reject"


@pytest.mark.parametrize(
    "task",
    [
        {"_task_hash": 1, "accept": ["con"]},
        {"_task_hash": 1, "label": "con"},
        {"accept": ["con"]},
        {"label": "con"},
    ],
)
def test_prodigys_answer_is_no_label_and_its_annotator_is_the_worker(tmp_path, task):
    task = task | {"text": TEXT, "answer": "accept", "spans": [{"start": 9, "end": 14}]}
    names = [{"_annotator_id": name} if "_task_hash" in task else {"user": name} for name in "abc"]
    rows = [task | names[0], task | names[1], task | names[2] | {"answer": "ignore"}]
    oracle, _ = combine(tmp_path, rows)
    assert (oracle.units[0].label, scores(oracle)) == ("con", {"cruel": 2})
    assert [worker.name for worker in oracle.workers] == ["a", "b"]


def test_of_two_questions_the_choice_must_be_named(tmp_path):
    values = {"side": {"choices": ["con"]}, "sure": {"choices": ["very"]}}
    values["marks"] = {"start": 9, "end": 14}
    results = [{"from_name": name, "value": value} for name, value in values.items()]
    rows = [{"data": {"text": TEXT}, "annotations": [{"completed_by": 1, "result": results}]}]
    with pytest.raises(InputError, match=r"several questions.*--choice"):
        combine(tmp_path, rows)
    assert combine(tmp_path, rows, choice="side")[0].units[0].label == "con"
    settings = OwnFiles.from_config("data", {"data.columns.label": "side"})
    (judgement,) = JudgementFile(tmp_path / "j.jsonl", settings, {}, Remarks())
    assert (judgement.choice, judgement.example.label) == ("con", "")


def test_doccanos_emoji_and_untouched_rows_change_no_score(tmp_path):
    row = {"text": f"🐘🐘 {TEXT}", "entities": [[14, 19, "cue"]], "cats": ["con"], "user": "a"}
    oracle, _ = combine(tmp_path, [row, row | {"entities": [], "cats": [], "user": "b"}])
    assert (scores(oracle), len(oracle.workers)) == ({"cruel": 1}, 1)


def test_a_word_for_an_empty_cell_is_no_gold_label(tmp_path):
    with pytest.raises(InputError, match=r"line 1: the label 'nan' .*data\.missing_labels"):
        combine(tmp_path, [said("a", "con", ZOOS, gold="nan")])
