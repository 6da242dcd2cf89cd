"""Flatten the JSON exports of Label Studio, doccano and Prodigy into plain records."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from workloads.datasets.files.columns import plain, usual_role
from workloads.datasets.files.records import Fields, Record, Remarks, RowError, Unreadable, is_blank
from workloads.errors import InputError, brief

NOT_ANNOTATED = "a task that nobody has annotated is left out"

_HOLDING_SPANS = ("label", "labels", "entities")
_ONE_OF_SEVERAL = (
    "of several annotations, only the ground truth is read, or else the last with the commonest "
    "label; xstance data oracle combines them"
)
_LABEL_FROM_DATA = "no label was chosen, so the one in the task's data is read"
_PRODIGY = frozenset({"_task_hash", "_input_hash", "_view_id", "_session_id", "_annotator_id"})
_ANSWERS = ("accept", "reject", "ignore")


@dataclass
class Export:
    read_again: Callable[[], Iterable[Record]]  # for checks that need the whole file
    named: Mapping[str, Any]  # the columns that the user gave, by role
    remarks: Remarks
    by_worker: bool
    _questions: dict[str, None] = field(default_factory=dict)  # Label Studio's, as seen so far

    def flattened(self, records: Iterable[Record]) -> Iterator[Record]:
        """Yield a record for each task or, with `by_worker`, for each Label Studio annotation."""
        for where, fields in records:
            if _is_label_studios(fields):
                try:
                    yield from self._label_studio(fields, where)
                except (AttributeError, KeyError, TypeError):
                    raise InputError(f"{where}: these are not Label Studio's annotations") from None
            elif "answer" in fields and self._is_prodigys(fields):
                if flat := self._prodigy(fields, where):
                    yield Record(where, flat)
            else:
                yield Record(where, _spans_apart_from_labels(fields))

    def _label_studio(self, task: Fields, where: str) -> Iterator[Record]:
        annotations = _annotations(task)
        own_id = "example_id" in task["data"]
        data = task["data"] if own_id else {"id": task.get("id")} | task["data"]
        if not annotations:
            self.remarks.add(where, NOT_ANNOTATED)
        elif self.by_worker:
            if len(annotations) < len(task["annotations"]):
                self.remarks.add(where, "an annotation that its worker skipped is left out")
            for each in annotations:
                worker = each.get("completed_by")
                if isinstance(worker, dict):
                    worker = worker.get("email") or worker["id"]
                yield Record(where, data | {"worker": worker} | self._judgement_fields(each, data))
        else:
            if len(annotations) > 1:
                self.remarks.add(where, _ONE_OF_SEVERAL)
            given = [_answers(each) for each in annotations]
            best = max(
                reversed(annotations),
                key=lambda each: (bool(each.get("ground_truth")), given.count(_answers(each))),
            )
            found = self._annotation_fields(best, data, "label")
            if "label" in data and "label" not in found and not self.named.get("label"):
                self.remarks.add(where, _LABEL_FROM_DATA)
            yield Record(where, data | found)

    def _judgement_fields(self, annotation: Fields, data: Fields) -> Fields:
        """Return a worker's fields. A question named by `data.columns.label` is their label."""
        found = {"choice": None} | self._annotation_fields(annotation, data, "choice")
        label = plain(self.named.get("label"))
        if "choice" not in self.named and label != "choice" and label in map(plain, found):
            del found["choice"]
        return found

    def _annotation_fields(self, annotation: Fields, data: Fields, role: str) -> Fields:
        """Return an annotation's spans, and its choices under `role` or the user's names."""
        found: Fields = {"rationale": []}
        for result in annotation["result"]:
            if "start" in (value := result.get("value", {})) and "choices" not in value:
                part = "topic_rationale" if self._is_the_topic(result) else "rationale"
                found.setdefault(part, []).append(value)
        answers = _answers(annotation)
        self._questions |= dict.fromkeys(answers)
        choices = [choice for own in answers.values() for choice in own]
        if len(self._questions) > 1 and not self.named.get(role):
            setting = "--choice" if self.by_worker else "data.columns.label"
            asked = f"the tasks have several questions, {brief(list(self._questions), 200)}"
            found[role] = Unreadable(RowError(f"{asked}; name the label's with {setting}"))
        elif choices:
            found[role] = choices
        for name in self._names:
            question = next((q for q in self._questions if plain(q) == name), None)
            held = next((key for key in data if plain(key) == name), None)
            # A question's name means the task's own field unless it is needed to choose a question.
            if question is not None and (held is None or self._has_several_questions):
                own = answers.get(question, [])
                found[held or question] = own[0] if len(own) == 1 else own or None
        return found

    def _is_the_topic(self, result: Fields) -> bool:
        """Whether a span is in the topic, by the name of the element that was marked."""
        element = plain(result.get("to_name", "")).removeprefix("shown")
        text, topic = (self.named.get(role) for role in ("text", "topic"))
        if text and element == plain(text):
            return False
        return bool(topic and element == plain(topic)) or usual_role(element) == "topic"

    @cached_property
    def _names(self) -> list[str]:
        return [plain(name) for name in self.named.values() if isinstance(name, str)]

    @cached_property
    def _has_several_questions(self) -> bool:
        tasks = (fields for _, fields in self.read_again() if _is_label_studios(fields))
        return len({q for task in tasks for each in _annotations(task) for q in _answers(each)}) > 1

    def _is_prodigys(self, task: Fields) -> bool:
        """Whether a task with an `answer` is Prodigy's. Elsewhere `accept` may be just a label."""
        if _PRODIGY & task.keys() or ("spans" in task and not self.by_worker):
            return True
        labels = [value for name, value in task.items() if usual_role(name) == "label"]
        labelled = "spans" in task and any(label not in _ANSWERS for label in labels)
        return task["answer"] in _ANSWERS and (labelled or isinstance(task.get("accept"), list))

    def _prodigy(self, task: Fields, where: str) -> Fields | None:
        """Return a task with the label that its answer implies, or None to leave it out."""
        answer = task["answer"]
        is_wanted = "answer" in self._names  # the user named it as a column
        if answer == "reject" and _is_binary(task) and not is_wanted and self._asks_of_one_label:
            task = task | {"label": f"not {task.get('label')}"}
        elif answer == "ignore" or (answer == "reject" and not is_wanted):
            self.remarks.add(where, f"a Prodigy task whose answer is '{answer}' is left out")
            return None
        elif "accept" in task:
            task = task | {"label": task["accept"]}
        if self.by_worker and not is_wanted:
            return {name: value for name, value in task.items() if name != "answer"}
        return task

    @cached_property
    def _asks_of_one_label(self) -> bool:
        """Whether all binary tasks ask about one label, so that `reject` implies the other."""
        return len({str(f.get("label")) for _, f in self.read_again() if _is_binary(f)}) == 1


def is_from_doccano(fields: Fields) -> bool:
    return isinstance(fields.get("Comments"), list) or fields.get("Comments") == "[]"


def is_untouched(fields: Fields, cells: Fields) -> bool:
    """Whether a row with no label is a tool's export of a task that nobody annotated."""
    spans = cells.get("rationale")
    if not (is_blank(spans) or spans in ([], "[]")):
        return False
    emptied = cells.get("label", spans) in ([], "[]")
    has_no_annotation = "annotation_id" in fields and is_blank(fields["annotation_id"])
    return emptied or has_no_annotation or is_from_doccano(fields)


def _is_label_studios(fields: Fields) -> bool:
    return "annotations" in fields and isinstance(fields.get("data"), dict)


def _is_binary(task: Fields) -> bool:
    return task.get("_view_id") == "classification"


def _annotations(task: Fields) -> list[Fields]:
    return [each for each in task["annotations"] if not each.get("was_cancelled")]


def _answers(annotation: Fields) -> dict[str, list[Any]]:
    """Return the choices for each question that is about the whole text."""
    answers = defaultdict(list)
    for result in annotation["result"]:
        value = result.get("value", {})
        if "start" not in value and value.get("choices"):
            answers[result.get("from_name", "")].extend(value["choices"])
    return answers


def _spans_apart_from_labels(fields: Fields) -> Fields:
    """Move spans to `rationale`, since doccano and Label Studio's JSON-MIN call them labels."""
    for name in _HOLDING_SPANS:
        value = fields.get(name)
        if isinstance(value, list) and all(isinstance(each, list | dict) for each in value):
            others = {key: each for key, each in fields.items() if key != name}
            fields = others if others.get("rationale") else others | {"rationale": value}
    return fields
