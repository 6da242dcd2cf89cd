"""Use a trained model, or try a plug-in, in the caller's process. Each call loads torch."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from workloads.plugins import DECLARED, declaration_of
from workloads.text.examples import by_part
from xstance.reading import Place, workspace_root

if TYPE_CHECKING:
    from orchestrator.workspace.trained import Trained
    from workloads.attributions.base import Method
    from workloads.attributions.explanations import Explanation
    from workloads.plugins.viewer import Viewer

MethodArgument = str | Callable[..., Any]
"""A method's name, or a function with `xstance.attribution` on it."""


def explain(
    trial: Place,
    texts: str | Sequence[str],
    topics: str | Sequence[str] | None = None,
    *,
    method: MethodArgument = "maw",
    workspace: Place | None = None,
    trust_remote_code: bool = False,
) -> pa.Table:
    """Return a row for each text, as `xstance explain --json` does.

    One topic can serve all the texts, and `method` may be a name or a decorated function.
    """
    from workloads.datasets.files.table import from_texts

    examples, trained = from_texts(texts, topics), _find(trial, workspace, trust_remote_code)
    found = trained.explain(examples, _method(trained, method))
    return pa.Table.from_struct_array(pa.array([each.document() for each in found]))


def attributions(
    trial: Place,
    method: MethodArgument = "maw",
    *,
    examples: int | None = None,
    workspace: Place | None = None,
    trust_remote_code: bool = False,
) -> pa.Table:
    """Return a row for each word of the test set, with its span, its score and its rationale.

    The columns include `id`, `word`, `start`, `end`, `score`, `level`, `against`, `rationale`, and
    `part`, which is "text" or "topic". `examples` draws a sample, which by default has 200 examples
    if the method is costly.
    """
    from workloads.analyses.base import EXAMPLES_FOR_COSTLY_METHODS

    trained = _find(trial, workspace, trust_remote_code)
    chosen = _method(trained, method)
    size = examples or (EXAMPLES_FOR_COSTLY_METHODS if chosen.costly else None)
    explanations = trained.explain(trained.split("test").sample(size, 0), chosen)
    rows = [row for each in explanations for row in _word_rows(each, chosen.name)]
    table = pa.Table.from_pylist(rows)
    # If no example has a rationale, Arrow cannot infer that column's type.
    place = table.column_names.index("rationale")
    return table.set_column(place, "rationale", table["rationale"].cast(pa.float64()))


def load(
    trial: Place, *, workspace: Place | None = None, trust_remote_code: bool = False
) -> "Viewer":
    """Return a trial's model as a torch module.

    Calling it on texts and any topics gives logits, and its `labels` name their classes. Its
    `view(texts, topics)` returns the `View` that a plug-in would see.
    """
    from workloads.plugins.viewer import Viewer

    trained = _find(trial, workspace, trust_remote_code)

    def prepared(name: str) -> "Method":
        method = _method(trained, name)
        if not method.needs_training_rows:
            return method
        return method.prepared(trained.model, trained.split("train"))

    return Viewer(trained.model, prepared)


def check(function: Callable[..., Any], **settings: Any) -> None:
    """Try a plug-in on a tiny transformer and a tiny LSTM. A mistake raises `InputError`.

    `settings` are the plug-in's own keyword arguments.
    """
    from workloads.plugins.standalone import check_alone

    check_alone(declaration_of(function), settings)


def _word_rows(explanation: "Explanation", method: str) -> Iterator[dict[str, Any]]:
    example, document = explanation.example, explanation.document()
    shared = {"label": example.label, "predicted": explanation.predicted, "method": method}
    of_text, of_topic = by_part(example.text, example.rationale or ())
    for part, key, spans in (("text", "words", of_text), ("topic", "topic_words", of_topic)):
        for word in document.get(key, ()):
            scores = (s.score for s in spans if s.start < word["end"] and word["start"] < s.end)
            marked = None if example.rationale is None else max(scores, default=0.0)
            word |= {"rationale": marked, **shared, "part": part}
            yield {"id": example.id, "word": word.pop("text"), **word}


def _find(trial: Place, workspace: Place | None, trust_remote_code: bool) -> "Trained":
    from orchestrator.workspace.trained import Trained

    root = workspace_root(workspace)
    return Trained.find(str(trial), root, trust_remote_code=trust_remote_code)


def _method(trained: "Trained", method: MethodArgument) -> "Method":
    """Look a name up among this process's decorated functions, and then in the trial's sweep."""
    from workloads.attributions import method_named
    from workloads.plugins import registration

    if isinstance(method, str):
        own = [each for each in DECLARED if each.kind == "attribution" and each.name == method]
        if not own:
            return trained.method(method)
        method = own[-1].function
    if (declaration := declaration_of(method)).kind != "attribution":
        raise declaration.error("is not an attribution method")
    return method_named(registration.adopt(declaration).name)
