"""Checking the files that raters send back, and adding them to the workspace."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import ValidationError

from orchestrator.studies.raters import Raters, attributed
from orchestrator.workspace import Workspace, studies
from orchestrator.workspace.studies import RatedStudy, Ratings, Study
from workloads.datasets.own.decoding import TextFile
from workloads.datasets.own.records import Remarks
from workloads.errors import InputError, brief
from workloads.humans.questions import FORMS

MAX_CHARACTERS = 10_000_000


def receive(
    workspace: Workspace, paths: Sequence[Path], raters: Raters | None = None
) -> tuple[list[RatedStudy], list[str]]:
    """Gives the studies concerned, and warnings. If one file is refused, none is added."""
    known, files = studies.ids(workspace), {path: read_ratings(path) for path in paths}
    concerned: dict[str, RatedStudy] = {}
    warnings: list[str] = []
    for path, ratings in list(files.items()):
        if ratings.study not in known:
            raise InputError(
                f"{path} is from another study, {ratings.study}; the workspace {workspace.root} "
                f"has {', '.join(known) or 'none'}"
            )
        rated = concerned.get(ratings.study) or studies.read(workspace, ratings.study)
        _check(path, ratings, rated.study)
        files[path] = attributed(path, ratings, rated, raters)
        if files[path].person != ratings.person:
            warnings.append(f"{path} counts as a file of {brief(files[path].rater)}.")
        warnings += _warnings(path, files[path], rated)
        concerned[ratings.study] = RatedStudy(rated.study, (*rated.files, files[path]))
    for ratings in files.values():
        studies.add(workspace, ratings)
    return [studies.read(workspace, id_) for id_ in concerned], warnings


def read_ratings(path: Path) -> Ratings:
    with TextFile.at(path, None, Remarks()).open() as file:
        text = file.read(MAX_CHARACTERS + 1)
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{path}: a file of ratings has at most {MAX_CHARACTERS:,} characters")
    try:
        return Ratings.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        place = f"at {brief('.'.join(map(str, first['loc'])))}: " if first["loc"] else ""
        fault = f"is not a whole file of ratings, as a study's page saves ({place}{first['msg']})"
        raise InputError(f"{path} {fault}") from None


def _check(path: Path, ratings: Ratings, study: Study) -> None:
    options = {question.name: len(question.options) for question in FORMS[study.kind].questions}
    if not any(ratings.answers.values()):
        raise InputError(f"{path} has no answers")
    for item, answers in ratings.answers.items():
        if not 1 <= item <= len(study.items):
            raise InputError(
                f"{path}: the study has {len(study.items):,} items, and no item {item}"
            )
        for name, answer in answers.items():
            if not 1 <= answer <= options.get(name, 0):
                raise InputError(f"{path}, item {item}: {brief(name)} has no answer {answer}")


def _warnings(path: Path, ratings: Ratings, rated: RatedStudy) -> Iterator[str]:
    asked = len(rated.study.items) * len(FORMS[rated.study.kind].questions)
    if (given := sum(map(len, ratings.answers.values()))) < asked:
        yield f"{path} answers {given:,} of {asked:,} questions."
    if any(each.person == ratings.person and each != ratings for each in rated.files):
        yield (
            f"{path}: {brief(ratings.rater)} has another file too; where both answer a question, "
            "the one that was saved later counts."
        )
