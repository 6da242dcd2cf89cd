"""The JSON exports of Label Studio, doccano and Prodigy, as plain rows."""

from collections.abc import Iterable, Iterator
from typing import Any

from workloads.datasets.own.records import Record, Remarks
from workloads.errors import InputError

Fields = dict[str, Any]

_HOLDING_SPANS = ("label", "labels", "entities")
_PRODIGY = frozenset({"_task_hash", "_input_hash"})


def flattened(records: Iterable[Record], remarks: Remarks) -> Iterator[Record]:
    for where, fields in records:
        flat: Fields | None
        if "annotations" in fields and isinstance(fields.get("data"), dict):
            try:
                flat = _label_studio(fields, where, remarks)
            except (AttributeError, KeyError, TypeError):
                raise InputError(f"{where}: these are not Label Studio's annotations") from None
        elif "answer" in fields and (_PRODIGY & fields.keys() or "spans" in fields):
            flat = _prodigy(fields, where, remarks)
        else:
            flat = _spans_apart_from_labels(fields)
        if flat is not None:
            yield Record(where, flat)


def _label_studio(task: Fields, where: str, remarks: Remarks) -> Fields | None:
    annotations = [each for each in task["annotations"] if not each.get("was_cancelled")]
    if not annotations:
        remarks.add(where, "a task that nobody has annotated is left out")
        return None
    if len(annotations) > 1:
        remarks.add(where, "of several annotations, only the ground truth or else the last is read")
    results = max(reversed(annotations), key=lambda each: bool(each.get("ground_truth")))["result"]
    values = [result["value"] for result in results if "value" in result]
    choices = [c for value in values if "start" not in value for c in value.get("choices", ())]
    spans = [value for value in values if "start" in value and "choices" not in value]
    made = {"rationale": spans} | ({"label": choices} if choices else {})
    return {"id": task.get("id")} | task["data"] | made


def _prodigy(task: Fields, where: str, remarks: Remarks) -> Fields | None:
    answer = task["answer"]
    if answer == "reject" and task.get("_view_id") == "classification":
        return task | {"label": f"not {task.get('label')}"}
    if answer in ("reject", "ignore"):
        remarks.add(where, f"a task whose answer is '{answer}' is left out")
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
