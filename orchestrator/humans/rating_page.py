"""Draw the items of a rating study from trained models, and render the blinded raters' page."""

from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterator, Sequence
from hashlib import sha256
from importlib.resources import files
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from orchestrator.comparison.samples import TableReader
from orchestrator.keys import key_of
from orchestrator.reporting.pages import template
from orchestrator.workspace.records import SCORES
from orchestrator.workspace.studies import Item, Study
from orchestrator.workspace.trained import Trained
from orchestrator.workspace.trials import TrialState
from workloads.attributions import method_named
from workloads.attributions.base import Method
from workloads.errors import InputError
from workloads.humans.questions import Form, Kind
from workloads.text.examples import Indices, Split
from workloads.text.rationales import Targets

_OMEGA_OF = ("maw", "gi")


class Shown(NamedTuple):
    """What a rater sees of one item. Nothing in it tells the models apart."""

    topic: str | None
    label: str
    predicted: str
    shadings: list[list[tuple[str, str, float]]]  # each word's space, its text and its level


class Drawn(NamedTuple):
    study: Study
    shown: list[Shown]  # one for each of the study's items
    notes: list[str]


class _Scored(NamedTuple):
    trained: Trained
    state: TrialState
    predicted: np.ndarray  # for each test example


def draw(models: Sequence[Trained], kind: Kind, method: Method, size: int, seed: int) -> Drawn:
    """Sample test examples, explain them with each model, and shuffle the items."""
    test, scored = _with_predictions(models, kind)
    right = [each.predicted == np.array(test.column("label"), object) for each in scored]
    pools = [~each for each in right] if kind == "errors" else [np.all(right, 0)] * len(right)
    order = np.random.default_rng(seed).permutation(len(test))
    if kind == "quality":  # annotated examples first: only they have an Ω to correlate with
        order = order[np.argsort(~np.isin(order, test.annotated), kind="stable")]
    samples = [np.sort(order[pool[order]][:size]) for pool in pools]
    notes = []
    for each, rows in zip(scored, samples, strict=True):
        which = f"wrong by {each.trained.name}" if kind == "errors" else "right by every model"
        if not len(rows):
            raise InputError(f"no test example is labelled {which}, so there is nothing to rate")
        if len(rows) < size:
            notes.append(f"Only {len(rows):,} of the test examples are labelled {which}.")
    by_model = [
        list(_items(place, each, test, rows, method, with_omega=kind == "quality"))
        for place, (each, rows) in enumerate(zip(scored, samples, strict=True))
    ]
    keys = tuple(each.state.trial.key for each in scored)
    # Seed the order with the trials' keys, which the page lacks, so that no rater can work it out.
    rng = np.random.default_rng(int(key_of({"keys": keys, "kind": kind, "seed": seed}), 16))
    items = list(_paired(by_model, rng) if kind == "preference" else chain(*by_model))
    items = [items[place] for place in rng.permutation(len(items))]
    content = [(item.example, item.trials, shown) for item, shown in items]
    names = tuple(each.state.trial.entry.name for each in scored)
    if len(set(names)) < len(names):
        names = tuple(f"{name} ({key[:6]})" for name, key in zip(names, keys, strict=True))
    study = Study(
        id=key_of({"keys": keys, "kind": kind, "items": content})[:12],
        kind=kind,
        method=method.name,
        keys=keys,
        names=names,
        data=scored[0].state.config["data.name"],
        items=tuple(item for item, _ in items),
    )
    return Drawn(study, [shown for _, shown in items], list(dict.fromkeys(notes)))


def render(study_id: str, form: Form, items: Sequence[Shown]) -> str:
    here = files(__package__)
    script = (here / "page.js").read_text("utf-8")
    return template(here / "page.html").render(
        study=study_id,
        form=form,
        items=items,
        style=(here / "page.css").read_text("utf-8"),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )


def _with_predictions(models: Sequence[Trained], kind: Kind) -> tuple[Split, list[_Scored]]:
    """Return the test set that the models share, and each model's predictions on it."""
    scored, digests = [], set()
    for model in models:
        if not model.origin:
            raise InputError(f"{model.name} is an export, and has no test set; name a trial's key")
        reader, state = TableReader(model.origin[0]), model.origin[1]
        predictions = reader.table(state, SCORES, "predictions", split="test")
        if predictions is None or not state.trial.entry.data:
            raise InputError(f"the trial {model.name} has not been scored yet")
        digests.add(digest := state.trial.entry.data.digests["test"])
        test = reader.split(digest)
        predicted = predictions["predicted"].take(pc.index_in(test.table["id"], predictions["id"]))
        scored.append(_Scored(model, state, np.array(predicted.to_pylist(), object)))
    needed = 2 if kind == "preference" else len(models)
    if len({each.state.trial.key for each in scored}) < needed:
        raise InputError("name two different trials")
    if len(digests) > 1:
        raise InputError("the two trials were scored on different test sets")
    return test, scored


def _items(
    place: int, model: _Scored, test: Split, rows: Indices, method: Method, *, with_omega: bool
) -> Iterator[tuple[Item, Shown]]:
    examples = test.take(rows)
    explanations = list(model.trained.explain(examples, method))
    omegas = _omegas(model.trained, examples, method) if with_omega else {}
    for row, example, explanation in zip(rows, examples, explanations, strict=True):
        shading = [(word.space, word.text, word.level) for word in explanation.words]
        shown = Shown(
            explanation.example.topic_apart, example.label, model.predicted[row], [shading]
        )
        yield Item(example=example.id, trials=(place,), omega=omegas.get(example.id, {})), shown


def _omegas(trained: Trained, examples: Split, shown: Method) -> dict[str, dict[str, float]]:
    """Return Ω by example id and method, as the analysis `rationale-loss` defines it."""
    if not len(examples := examples.take(examples.annotated)):
        return {}
    model, ids = trained.model, examples.column("id")
    rows = model.tokenise(examples)
    targets = Targets.of(rows)
    omegas: defaultdict[str, dict[str, float]] = defaultdict(dict)
    methods = {name: method_named(name) for name in _OMEGA_OF} | {shown.name: shown}
    for method in methods.values():
        ready = method.prepared(model, trained.training_rows(method) or examples)
        for batch in model.batches(rows):
            scores = ready.scores(model, batch).double()
            losses = targets.omega(batch, scores)
            defined = batch.sum_by_example(scores * batch.in_passage) > 0
            for place in targets.annotated_in(batch):
                if defined[place]:
                    omegas[ids[batch.indices[place]]][method.name] = float(losses[place])
    return omegas


def _paired(
    by_model: Sequence[list[tuple[Item, Shown]]], rng: np.random.Generator
) -> Iterator[tuple[Item, Shown]]:
    """Join the two models' items for each example, with each model first in half of them."""
    ones, others = by_model
    swaps = (rng.permutation(len(ones)) + rng.integers(2)) % 2
    for one, other, swap in zip(ones, others, swaps, strict=True):
        (item, shown), (second_item, second) = (other, one) if swap else (one, other)
        both = Item(example=item.example, trials=item.trials + second_item.trials)
        yield both, shown._replace(shadings=shown.shadings + second.shadings)
