"""Write the reference pages from the code's own settings, docstrings and help texts.

Run it with `make docs`. The pages are committed, so that they can be read in the repository too.
"""

import inspect
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

from typer.main import get_command

import xstance
from orchestrator.cli import app
from orchestrator.cli.options import DEFAULT_DATA_DIR
from orchestrator.reporting.wording import listed
from orchestrator.sweeps import Sweep, load_sweep
from orchestrator.sweeps.layers import SECTIONS
from orchestrator.sweeps.question import QuestionSettings
from orchestrator.sweeps.resources import ResourceSettings
from orchestrator.sweeps.search import Range, SearchSettings
from search_spaces import shipped_sweeps
from workloads.analyses import ANALYSES
from workloads.analyses.base import Analysis, AttributionAnalysis
from workloads.analyses.scores import Scores
from workloads.attributions import METHODS
from workloads.datasets import DATASETS
from workloads.datasets.extra import AS_UNDER_DATA
from workloads.datasets.source import Source
from workloads.models import MODEL_KINDS
from workloads.models.lstm.vocabulary import NAMED_VECTORS
from workloads.penalties import PENALTIES
from workloads.penalties.prior import trainable_methods
from workloads.plugins.view import View
from workloads.settings import Settings
from workloads.training.spec import TrialSpec, sections_of

FOLDER = Path(__file__).with_name("reference")
NOTICE = "<!-- Generated from the code by `make docs`. Edit the docstrings, and not this page. -->"

Blocks = Iterator[str]
"""A page's headings, paragraphs and tables, in Markdown."""

_BOUNDS = {
    "minimum": "at least",
    "exclusiveMinimum": "above",
    "maximum": "at most",
    "exclusiveMaximum": "under",
}
_SWEEP_WIDE: dict[str, type[Settings]] = {
    "question": QuestionSettings,
    "resources": ResourceSettings,
    "search": SearchSettings,
}
_SOURCES = {name: each for name, each in DATASETS.items() if isinstance(each, Source)}


def settings_page() -> Blocks:
    yield "# Settings"
    yield "```sh\nxstance sweep lambda --profile cpu --set train.epochs=2\n```"
    yield (
        "Any of these keys can go in a [sweep file](../how-to/write-a-sweep.md), a profile or "
        "`--set`. The defaults shown are those for your own data. The papers' data sets "
        "[have the papers' own](#defaults-on-named-data-sets), and each "
        "[analysis](analyses.md) lists its settings on its page."
    )
    yield "## Sections of a sweep file"
    yield _table(["Section", "Meaning"], ([f"`{name}`", text] for name, text in SECTIONS.items()))
    yield (
        "Under `extra_tests.NAME`, a set takes `labels`, `analyses` and `trained_on`, and these, "
        f"which mean the same as under `data`: {_names(AS_UNDER_DATA)}."
    )
    defaults = {kind: _defaults({"model.kind": kind}) for kind in MODEL_KINDS}
    for section in ("data", "model", "lora", *PENALTIES, "train"):
        yield f"## `{section}`"
        if section == "model":
            yield "### `model.kind`"
            yield "\n".join(f"- `{name}`: {_doc(each)}" for name, each in MODEL_KINDS.items())
            yield "Default: `transformer`."
        by_key = defaultdict[str, dict[str, dict[str, Any]]](dict)
        for kind, model in MODEL_KINDS.items():
            if settings := sections_of(model).get(section):
                for key, schema in _schemas(settings, section).items():
                    by_key[key][kind] = schema | {
                        "default": defaults[kind].get(key, schema["default"])
                    }
        by_key.pop("model.kind", None)
        for key, by_kind in by_key.items():
            yield from _setting(key, by_kind)
    for section, sweep_wide in _SWEEP_WIDE.items():
        yield f"## `{section}`"
        for key, schema in _schemas(sweep_wide, section).items():
            yield from _setting(key, dict.fromkeys(MODEL_KINDS, schema))
    yield "## `ranges`"
    yield "Each entry gives a setting one range, as in `prior.lambda: {low: 1, high: 64}`."
    fields = Range.model_fields.items()
    yield _table(["Key", "Meaning"], ([f"`{name}`", f"{f.description}"] for name, f in fields))
    yield "## Defaults on named data sets"
    yield (
        "On every named data set, `train.ties` is `first`. These replace the defaults above too, "
        "and those of the LSTM follow Table 8 of Bouwman et al. (2021)."
    )
    yield _table(["Model", "Data", "Defaults"], _defaults_by_data())


def _defaults(config: Mapping[str, Any], data: str | None = None) -> dict[str, Any]:
    """Return every setting's value on a named data set, or on a user's file."""
    source = {"data.name": data} if data else {"data.file": "rows.csv"}
    return TrialSpec.from_config({**config, **source}).to_config(PENALTIES) | dict.fromkeys(source)


def _defaults_by_data() -> Iterator[list[str]]:
    for kind in MODEL_KINDS:
        # Only the Diversity LSTM has a diversity weight to show.
        model = {"model.kind": kind} | ({"model.variant": "diversity"} if kind == "lstm" else {})
        usual, changes = _defaults(model) | {"train.ties": "first"}, {}
        for name in _SOURCES:
            own = _defaults(model, name).items()
            changes[name] = _pairs({key: value for key, value in own if value != usual[key]})
        for changed, names in _grouped(changes).items():
            if changed:
                yield [f"`{kind}`", _names(names), changed]


def _setting(key: str, by_kind: Mapping[str, Mapping[str, Any]]) -> Blocks:
    """Describe a key once, saying where the kinds of model differ."""
    yield f"### `{key}`"
    texts = {kind: each.get("description") for kind, each in by_kind.items()}
    # A kind that only changes the default has no description of its own.
    meanings = _grouped({kind: text or next(iter(texts.values())) for kind, text in texts.items()})
    facts = []
    for text, kinds in meanings.items():
        if len(meanings) > 1:
            yield f"For {_names(kinds)}: {text.strip()} {_allowed(by_kind[kinds[0]])}".strip()
        else:
            yield text.strip()
            facts.append(_allowed(by_kind[kinds[0]]))
    if len(meanings) == 1 and len(by_kind) < len(MODEL_KINDS):
        facts.append(f"It applies to {_names(by_kind)}.")
    defaults = _grouped({k: _value(s["default"]) for k, s in by_kind.items() if "default" in s})
    if len(defaults) > 1:
        by_model = "; ".join(f"`{value}` for {_names(kinds)}" for value, kinds in defaults.items())
        facts.append(f"Default: {by_model}.")
    else:
        facts.append(f"Default: `{next(iter(defaults))}`." if defaults else "It is required.")
    yield " ".join(filter(None, facts))


def _grouped(values: Mapping[str, Any]) -> dict[Any, list[str]]:
    """Invert a mapping, listing the names that share each value."""
    names = defaultdict(list)
    for name, value in values.items():
        names[value].append(name)
    return names


def _schemas(settings: type[Settings], section: str) -> dict[str, dict[str, Any]]:
    fields = settings.model_json_schema()["properties"]
    return {key: fields[key.removeprefix(f"{section}.")] for key in settings.dotted_keys(section)}


def _allowed(schema: Mapping[str, Any]) -> str:
    """State the choices or the bounds of a setting, if it has any."""
    first, *others = (each for each in schema.get("anyOf", [schema]) if each.get("type") != "null")
    if "enum" in first:
        return f"It is {_names(first['enum'], 'or')}."
    bounds = [f"{word} {first[name]:,}" for name, word in _BOUNDS.items() if name in first]
    return f"It must be {' and '.join(bounds)}." if bounds and not others else ""


def analyses_page() -> Blocks:
    yield "# Analyses"
    yield "```sh\nxstance analyze lambda plausibility --set 'plausibility.methods=[maw, ig]'\n```"
    yield (
        "An analysis measures a trained model on the test set. List it under `analyses` in a sweep "
        "file, or add it later as above. Changing one of its settings reruns that analysis alone. "
        "A metric of an [attribution method](attribution-methods.md) ends in that method's name, "
        "as in `comprehensiveness.maw`. If an analysis does not apply to the model or the data, "
        "the plan says why it is skipped. [Concepts](../concepts.md#metrics-and-slices) explains "
        "slices and undefined values."
    )
    shared = AttributionAnalysis.model_fields
    everything: list[type[Analysis]] = [Scores, *ANALYSES.values()]
    for analysis in everything:
        yield f"## `{analysis.name}`"
        yield _doc(analysis)
        if issubclass(analysis, AttributionAnalysis):
            yield f"It always measures {_names(analysis.controls)} too, to show chance."
        yield _table(
            ["Metrics that begin with", "In reports", "Better is", "Over examples"],
            (
                [f"`{name}`", kind.title, kind.better or "", "median" if kind.is_median else ""]
                for name, kind in analysis.metrics.items()
            ),
        )
        own = [
            _row(f"{analysis.name}.{name}", analysis, name)
            for name, field in analysis.model_fields.items()
            if analysis is not Scores  # whose fields no sweep can set
            and (name not in shared or field.default != shared[name].default)
        ]
        if own:
            yield _table(["Setting", "Default", "Meaning"], own)
    yield "## Shared settings"
    yield (
        "Every analysis but `scores` has the first two, as in `faithfulness.examples`. Those that "
        "measure attribution methods have the rest as well."
    )
    rows = (_row(name, AttributionAnalysis, name) for name in shared if name != "methods")
    yield _table(["Setting", "Default", "Meaning"], rows)


def _row(key: str, settings: type[Settings], name: str) -> list[str]:
    field = settings.model_fields[name]
    text = field.description or AttributionAnalysis.model_fields[name].description
    allowed = _allowed(settings.model_json_schema()["properties"][name])
    return [f"`{key}`", f"`{_value(field.default)}`", f"{text} {allowed}"]


def methods_page() -> Blocks:
    yield "# Attribution methods"
    yield '```sh\nxstance explain 3f9c --text "Trams are quiet." --topic trams --method ig\n```'
    yield (
        "A method gives each token a score of 0 or more. Below, *f* is the predicted class's logit "
        "and *e* is a token's word embedding. To mask a token is to replace it with the mask "
        "token, or for an LSTM with the unknown word, or for a decoder to delete it."
    )
    yield (
        "The score of a *signed* method is an absolute value, whose sign `naopc`, `shortcut` and "
        "`explain` use. An analysis that lists a *costly* method measures all its methods on a "
        "sample of 200 examples, unless you set its `examples`."
    )
    rows = []
    for name, method in METHODS.items():
        names = f"[`{name}`](#{name})" + "".join(f" or `{alias}`" for alias in method.aliases)
        facts = method.is_signed, method.costly, name in trainable_methods()
        rows.append([names, method.label, *("Yes" if fact else "" for fact in facts)])
    yield _table(["Method", "Its full name", "Signed", "Costly", "Can train a prior"], rows)
    for name, method in METHODS.items():
        yield f"## `{name}`"
        yield _doc(method)


def data_page() -> Blocks:
    yield "# Data sets"
    yield "```sh\nxstance data check toxic-spans\n```"
    yield (
        "These are the values of `data.name`. A sweep downloads what it lacks, as "
        "[Use a published data set](../how-to/use-a-published-data-set.md) explains. Those of the "
        "LSTM papers are prepared as by Bouwman et al. (2021). Where a split has to be drawn, a "
        "hash of each row's id decides it, so it is the same everywhere but is not the authors'."
    )
    for module, group in groupby(_SOURCES.values(), _module_of):
        sources = list(group)
        yield f"## {', '.join(f'`{each.name}`' for each in sources)}"
        yield _doc(module)
        yield _table(
            ["Name", "Folder", "Credit", "Expected rows (train; dev; test)", "Files"],
            (
                [
                    f"`{each.name}`",
                    f"`{each.shared_folder or each.name}`",
                    each.credit,
                    "; ".join(f"{size:,}" for size in each.sizes if size),
                    _names(Path(file.url).name for file in each.files),
                ]
                for each in sources
            ),
        )
    yield "## Word vectors"
    yield (
        f"`model.vectors` knows {_names(NAMED_VECTORS)}, which are downloaded to the folder "
        "`vectors`. GloVe is by Pennington et al. (2014), and fastText by Bojanowski et al. (2017)."
    )


def _module_of(source: Source) -> object:
    return inspect.getmodule(getattr(source.read, "func", source.read))


def sweeps_page() -> Blocks:
    yield "# Shipped sweeps"
    yield "```sh\nxstance sweep controls --profile cpu\n```"
    yield (
        "Without a profile, a sweep has the papers' sizes of data and model, and wants GPUs. None "
        "has been run at that size. The profile `cpu` is small enough for a laptop, though it may "
        "take hours, and `quick` is a demonstration on the sample. Some sweeps leave out the "
        "cells that their paper did not run, and `--set 'exclude=[]'` adds those."
    )
    for name in shipped_sweeps():
        sweep = load_sweep(name)
        yield f"## `{name}`"
        sizes = [f"{_size(load_sweep(name, each))} with `{each}`" for each in sweep.profiles]
        trials = listed([f"{_size(sweep)} with no profile", *sizes]) if sizes else _size(sweep)
        yield f"{sweep.description} Its number of trials is {trials}."
        yield f"```yaml\n{shipped_sweeps()[name].read_text(encoding='utf-8').strip()}\n```"


def _size(sweep: Sweep) -> str:
    return f"up to {sweep.search.most_trials}" if sweep.search else str(len(sweep.specs))


def commands_page() -> Blocks:
    yield "# Commands"
    yield "```sh\nxstance sweep lambda --profile cpu --dry-run\n```"
    yield (
        "`SWEEP` is the name of a [shipped sweep](sweeps.md) or the path of a sweep file. Once it "
        "has run, later commands also know it by the file's stem, and take its latest run. `TRIAL` "
        "is a trial's key, or enough of its first characters. [Output](output.md) has the exit "
        "statuses and what `--json` prints."
    )
    yield from _command("xstance", get_command(app))


def _command(name: str, command: Any) -> Blocks:
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    hints = get_type_hints(command.callback) if command.callback else {}
    yield f"## `{name}`"
    if not hasattr(command, "commands"):
        yield f"```text\n{' '.join([name, *map(_metavar, arguments), '[OPTIONS]'])}\n```"
    yield inspect.cleandoc(command.help)
    if command.params:
        rows = (_parameter(each, hints.get(each.name)) for each in command.params)
        yield _table(["Argument or option", "Meaning"], rows)
    for each, subcommand in getattr(command, "commands", {}).items():
        yield from _command(f"{name} {each}", subcommand)


def _metavar(argument: Any) -> str:
    word = argument.name.upper()
    return argument.metavar or (word if argument.required else f"[{word}]")


def _parameter(parameter: Any, hint: Any) -> list[str]:
    if parameter.param_type_name == "argument":
        return [f"`{_metavar(parameter)}`", parameter.help]
    flags = ", ".join(f"`{flag}`" for flag in (*parameter.opts, *parameter.secondary_opts))
    flags += f" `{parameter.metavar}`" if parameter.metavar else ""
    literals = (each for each in (hint, *get_args(hint)) if get_origin(each) is Literal)
    choices = [choice for literal in literals for choice in get_args(literal)]
    variables = [parameter.envvar] if isinstance(parameter.envvar, str) else parameter.envvar or []
    default = parameter.default
    default = "~/.cache/xstance/data" if default == DEFAULT_DATA_DIR else default
    facts = {
        f"It is {_names(choices, 'or')}.": choices,
        "It is required.": parameter.required,
        "It may be repeated.": parameter.multiple,
        f"Default: `{default}`.": not (parameter.is_flag or parameter.required or default is None),
        f"Variable: {_names(variables, 'or')}.": variables,
    }
    return [flags, " ".join([parameter.help, *(fact for fact, holds in facts.items() if holds)])]


def python_page() -> Blocks:
    yield "# Python"
    yield '```python\nimport xstance\n\nprint(xstance.compare("study").to_pandas())\n```'
    yield (
        "`xstance` is the only public module, and [Work in a notebook]"
        "(../how-to/work-in-a-notebook.md) shows it in use. Its tables are Arrow tables, and "
        "`.to_pandas()` makes a data frame of one. An argument that is left out or `None` takes "
        "the default or the variable of the [command's option](commands.md) of the same name."
    )
    for name in sorted(set(xstance.__all__) - {"__version__", "View"}, key=str.swapcase):
        member = getattr(xstance, name)
        yield f"## `xstance.{name}`"
        if inspect.isfunction(member):
            yield f"```text\n{name}{_signature(member)}\n```"
        yield _doc(member)
    yield "## `xstance.View`"
    yield _doc(View)
    for name in View.OFFERS:
        member = getattr(View, name)
        yield f"### `view.{name}{_signature(member) if inspect.isfunction(member) else ''}`"
        yield _doc(member)


def _signature(function: Callable[..., Any]) -> str:
    parameters = inspect.signature(function).parameters.values()
    plain = (each.replace(annotation=each.empty) for each in parameters if each.name != "self")
    return str(inspect.Signature(list(plain)))


def _doc(thing: object) -> str:
    """Return its own docstring. One that it only inherits would describe something else."""
    if not thing.__doc__:
        raise ValueError(f"{thing} needs a docstring, for the reference")
    return inspect.cleandoc(thing.__doc__)


def _value(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False).replace('"', "")


def _pairs(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"`{key}: {_value(value)}`" for key, value in settings.items())


def _names(names: Iterable[str], conjunction: str = "and") -> str:
    return listed([f"`{name}`" for name in names], conjunction)


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    """Write a Markdown table, without the columns that are empty in every row."""
    columns = [each for each in zip(header, *rows, strict=True) if any(each[1:])]
    lines = [[" ".join(cell.split()) for cell in line] for line in zip(*columns, strict=True)]
    lines.insert(1, ["---"] * len(columns))
    # A bar would end the cell, and GitHub and the site disagree on how to escape one in code.
    return "\n".join(f"| {' | '.join(c.replace('|', '` or `') for c in line)} |" for line in lines)


PAGES = {
    "settings.md": settings_page,
    "analyses.md": analyses_page,
    "attribution-methods.md": methods_page,
    "data-sets.md": data_page,
    "sweeps.md": sweeps_page,
    "commands.md": commands_page,
    "python.md": python_page,
}


def text_of(page: str) -> str:
    return "\n\n".join([NOTICE, *PAGES[page]()]) + "\n"


if __name__ == "__main__":
    for page in PAGES:
        (FOLDER / page).write_text(text_of(page), encoding="utf-8")
