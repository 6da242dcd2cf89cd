"""The raters' page. It is given nothing that tells the models apart, so it cannot reveal them."""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from hashlib import sha256
from importlib.resources import files
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from orchestrator.comparison.evidence import Evidence
from orchestrator.keys import key_of
from orchestrator.reporting.templates import template
from orchestrator.workspace.records import SCORES
from orchestrator.workspace.studies import Item, Study
from orchestrator.workspace.trained import Trained
from orchestrator.workspace.trials import TrialState
from workloads.attributions import method_named
from workloads.attributions.base import Method
from workloads.errors import InputError
from workloads.humans.questions import Form, Kind
from workloads.text.batching import Part
from workloads.text.examples import Indices, Split
from workloads.text.highlights import to_the_end
from workloads.text.rationales import Targets


class Shown(NamedTuple):
    topic: str | None
    label: str
    predicted: str
    shadings: list[list[tuple[str, str, float]]]  # each word's space, its text and its level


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


_OMEGA_OF = ("maw", "gi")


class Drawn(NamedTuple):
    study: Study
    shown: list[Shown]  # of each item
    notes: list[str]


class _Context(NamedTuple):
    trained: Trained
    state: TrialState
    predicted: np.ndarray  # for each test example


def draw(models: Sequence[Trained], kind: Kind, method: Method, size: int, seed: int) -> Drawn:
    test, contexts = _contexts(models, kind)
    right = [context.predicted == np.array(test.column("label"), object) for context in contexts]
    pools = [~each for each in right] if kind == "errors" else [np.all(right, 0)] * len(right)
    samples = [_sample(test, pool, size, seed, annotated_first=kind == "quality") for pool in pools]
    notes = dict.fromkeys(_shortfalls(contexts, samples, kind, size))
    each_one = [
        list(_items(place, context, test, rows, method, with_omega=kind == "quality"))
        for place, (context, rows) in enumerate(zip(contexts, samples, strict=True))
    ]
    keys = tuple(context.state.trial.key for context in contexts)
    # The page has no key, so not even this code and the seed would tell a rater the order.
    rng = np.random.default_rng(int(key_of({"keys": keys, "kind": kind, "seed": seed}), 16))
    items = list(_paired(each_one, rng) if kind == "preference" else chain(*each_one))
    items = [items[place] for place in rng.permutation(len(items))]
    id_ = key_of(
        {"keys": keys, "kind": kind, "items": [(i.example, i.trials, s) for i, s in items]}
    )
    study = Study(
        id=id_[:12],
        kind=kind,
        method=method.name,
        keys=keys,
        names=_names([context.state for context in contexts]),
        data=contexts[0].state.config["data.name"],
        items=tuple(item for item, _ in items),
    )
    return Drawn(study, [shown for _, shown in items], list(notes))


def _contexts(models: Sequence[Trained], kind: Kind) -> tuple[Split, list[_Context]]:
    contexts, digests = [], set()
    for model in models:
        if not model.origin:
            raise InputError(f"{model.name} is an export, and has no test set; name a trial's key")
        evidence, state = Evidence(model.origin[0]), model.origin[1]
        predictions = evidence.table(state, SCORES, "predictions", split="test")
        if predictions is None or not state.trial.entry.data:
            raise InputError(f"the trial {model.name} has not been scored yet")
        digests.add(digest := state.trial.entry.data.digests["test"])
        test = evidence.split(digest)
        predicted = predictions["predicted"].take(pc.index_in(test.table["id"], predictions["id"]))
        contexts.append(_Context(model, state, np.array(predicted.to_pylist(), object)))
    if len({context.state.trial.key for context in contexts}) < (
        2 if kind == "preference" else len(models)
    ):
        raise InputError("name two different trials")
    if len(digests) > 1:
        raise InputError("the two trials were scored on different test sets")
    return test, contexts


def _sample(
    test: Split, pool: np.ndarray, size: int, seed: int, *, annotated_first: bool
) -> Indices:
    order = np.random.default_rng(seed).permutation(len(test))
    if annotated_first:  # only they have an Ω to set beside their ratings
        order = order[np.argsort(~np.isin(order, test.annotated), kind="stable")]
    return np.sort(order[pool[order]][:size])


def _shortfalls(
    contexts: Sequence[_Context], samples: Sequence[Indices], kind: Kind, size: int
) -> Iterator[str]:
    for context, rows in zip(contexts, samples, strict=True):
        which = f"wrong by {context.trained.name}" if kind == "errors" else "right by every model"
        if not len(rows):
            raise InputError(f"no test example is labelled {which}, so there is nothing to rate")
        if len(rows) < size:
            yield f"Only {len(rows):,} of the test examples are labelled {which}."


def _items(
    place: int, context: _Context, test: Split, rows: Indices, method: Method, *, with_omega: bool
) -> Iterator[tuple[Item, Shown]]:
    examples = test.take(rows)
    explanations = list(context.trained.explain(examples, method))
    omegas = _omegas(context.trained, examples, method) if with_omega else {}
    for row, example, explanation in zip(rows, examples, explanations, strict=True):
        words = to_the_end(example.text, explanation.words)
        shading = [(word.space, word.text, word.level) for word in words]
        shown = Shown(example.topic, example.label, context.predicted[row], [shading])
        yield Item(example=example.id, trials=(place,), omega=omegas.get(example.id, {})), shown


def _omegas(trained: Trained, examples: Split, shown: Method) -> dict[str, dict[str, float]]:
    """By the example's id and the method, as the analysis `rationale-loss` defines it."""
    if not len(examples := examples.take(examples.annotated)):
        return {}
    model, ids = trained.model, examples.column("id")
    rows, omegas = model.tokenise(examples), dict[str, dict[str, float]]()
    targets = Targets.of(rows)
    for method in ({name: method_named(name) for name in _OMEGA_OF} | {shown.name: shown}).values():
        ready = method.prepared(model, trained.training_rows(method) or examples)
        for batch in model.batches(rows):
            scores = ready.scores(model, batch).double()
            losses = targets.omega(batch, scores)
            defined = batch.sum_by_example(scores * (batch.parts == Part.TEXT)) > 0
            for place in filter(defined.__getitem__, targets.annotated_in(batch)):
                omegas.setdefault(ids[batch.indices[place]], {})[method.name] = float(losses[place])
    return omegas


def _paired(
    each_one: Sequence[list[tuple[Item, Shown]]], rng: np.random.Generator
) -> Iterator[tuple[Item, Shown]]:
    """Each model comes first in half of them."""
    ones, others = each_one
    swaps = (rng.permutation(len(ones)) + rng.integers(2)) % 2
    for one, other, swap in zip(ones, others, swaps, strict=True):
        (item, shown), (second_item, second) = (other, one) if swap else (one, other)
        both = Item(example=item.example, trials=item.trials + second_item.trials)
        yield both, shown._replace(shadings=shown.shadings + second.shadings)


def _names(states: Sequence[TrialState]) -> tuple[str, ...]:
    names = tuple(state.trial.entry.name for state in states)
    keyed = (f"{name} ({state.trial.key[:6]})" for name, state in zip(names, states, strict=True))
    return names if len(set(names)) == len(names) else tuple(keyed)
