"""The JSON exports of Label Studio, doccano and Prodigy, as plain rows."""

from collections.abc import Iterable, Iterator
from typing import Any

from workloads.datasets.own.records import Record, Remarks
from workloads.errors import InputError

Fields = dict[str, Any]

NOT_ANNOTATED = "a task that nobody has annotated is left out"

_HOLDING_SPANS = ("label", "labels", "entities")
_ONE_OF_SEVERAL = (
    "of several annotations, only the ground truth or else the last is read; "
    "xstance data oracle combines them"
)
_PRODIGY = frozenset({"_task_hash", "_input_hash"})


def flattened(records: Iterable[Record], remarks: Remarks, *, by_worker: bool) -> Iterator[Record]:
    """A Label Studio task is one row, or `by_worker` a row for each of its annotations."""
    for where, fields in records:
        if "annotations" in fields and isinstance(fields.get("data"), dict):
            try:
                yield from _label_studio(fields, where, remarks, by_worker)
            except (AttributeError, KeyError, TypeError):
                raise InputError(f"{where}: these are not Label Studio's annotations") from None
        elif "answer" in fields and (
            _PRODIGY & fields.keys() or ("spans" in fields and not by_worker)
        ):
            if flat := _prodigy(fields, where, remarks):
                yield Record(where, flat)
        else:
            yield Record(where, _spans_apart_from_labels(fields))


def _label_studio(task: Fields, where: str, remarks: Remarks, by_worker: bool) -> Iterator[Record]:
    annotations = [each for each in task["annotations"] if not each.get("was_cancelled")]
    own_id = "example_id" in task["data"]
    data = task["data"] if own_id else {"id": task.get("id")} | task["data"]
    if not annotations:
        remarks.add(where, NOT_ANNOTATED)
    elif by_worker:
        if len(annotations) < len(task["annotations"]):
            remarks.add(where, "an annotation that its worker skipped is left out")
        for each in annotations:
            worker = each.get("completed_by")
            worker = worker.get("email") or worker["id"] if isinstance(worker, dict) else worker
            yield Record(where, data | {"worker": worker, "choice": None} | _made(each, "choice"))
    else:
        if len(annotations) > 1:
            remarks.add(where, _ONE_OF_SEVERAL)
        chosen = max(reversed(annotations), key=lambda each: bool(each.get("ground_truth")))
        made = _made(chosen, "label")
        if "label" in data and "label" not in made:
            remarks.add(where, "no label was chosen, so the one in the task's data is read")
        yield Record(where, data | made)


def _made(annotation: Fields, name_of_choices: str) -> Fields:
    values = [result["value"] for result in annotation["result"] if "value" in result]
    choices = [c for value in values if "start" not in value for c in value.get("choices", ())]
    spans = [value for value in values if "start" in value and "choices" not in value]
    return {"rationale": spans} | ({name_of_choices: choices} if choices else {})


def _prodigy(task: Fields, where: str, remarks: Remarks) -> Fields | None:
    answer = task["answer"]
    if answer == "reject" and task.get("_view_id") == "classification":
        return task | {"label": f"not {task.get('label')}"}
    if answer in ("reject", "ignore"):
        remarks.add(where, f"a Prodigy task whose answer is '{answer}' is left out")
        return None
    return task | {"label": task["accept"]} if "accept" in task else task


def _spans_apart_from_labels(fields: Fields) -> Fields:
    """doccano, and Label Studio's JSON-MIN, call the spans labels."""
    for name in _HOLDING_SPANS:
        value = fields.get(name)
        if isinstance(value, list) and all(isinstance(each, list | dict) for each in value):
            others = {key: each for key, each in fields.items() if key != name}
            fields = others if others.get("rationale") else others | {"rationale": value}
    return fields
