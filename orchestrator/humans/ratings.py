"""Read the raters' files, check them, decide whose each one is, and add them to their studies."""

from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from orchestrator.keys import key_of
from orchestrator.workspace import Workspace, studies
from orchestrator.workspace.studies import RatedStudy, Ratings, Study
from workloads.datasets.files.decoding import TextFile
from workloads.datasets.files.records import Remarks
from workloads.errors import InputError, brief
from workloads.humans.questions import FORMS

MAX_CHARACTERS = 10_000_000

Raters = Literal["same", "different"]
"""The user's decision on files that could be from one rater or from two."""


def receive(
    workspace: Workspace, paths: Sequence[Path], raters: Raters | None = None
) -> tuple[list[RatedStudy], list[str]]:
    """Add all the files, or none if one is refused. Return their studies, and any warnings."""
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
        files[path] = _identify_rater(path, ratings, rated, raters)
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


def _identify_rater(
    path: Path, file: Ratings, rated: RatedStudy, decision: Raters | None
) -> Ratings:
    """Return the file under the name by which the study knows its rater.

    One rater may save under two names, and two raters may choose the same name.
    """

    def is_same_rater(doubt: str) -> bool:
        if decision is None:
            raise InputError(
                f"{path} {doubt}. Add --raters same if one person gave both, or --raters different "
                "if two people did"
            )
        return decision == "same"

    by_name = {each.person: each for each in rated.by_name}
    in_session = {f.person for f in rated.files if file.session and f.session == file.session}
    if file.person in in_session:
        return file
    if in_session:
        stored = next((each for each in rated.files if _named(file, each.rater) == each), None)
        if stored and not decision:  # the same file is being imported again
            return stored
        others = [by_name[person] for person in sorted(in_session)]
        other = max(others, key=lambda each: sum(file.compared_with(each)))
        doubt = (
            f"was begun as the answers of {brief(other.rater)}, but has another name and answers"
        )
        if file.agrees_with(other) or is_same_rater(doubt):
            return _named(file, other.rater)
    if namesake := by_name.get(file.person):
        overlaps = file.session and namesake.session and file.compared_with(namesake)
        doubt = f"and a file that was begun separately both have the name {brief(file.rater)}"
        if overlaps and not is_same_rater(doubt):
            names = (_named(file, f"{file.rater[:190]} ({number})") for number in count(2))
            return next(each for each in names if each.person not in by_name)
        if namesake.session:
            return file
    for other in by_name.values():
        if other.person != file.person and file.looks_copied_from(other):
            same = file.compared_with(other)
            doubt = f"agrees with {brief(other.rater)} on {sum(same):,} of {len(same):,} answers"
            if is_same_rater(doubt):
                return _named(file, other.rater)
            # Give the file its own session id, so that later imports remember the decision.
            return file.model_copy(update={"session": key_of({"rater": file.person})})
    return file


def _named(file: Ratings, rater: str) -> Ratings:
    return file.model_copy(update={"rater": rater})


def _warnings(path: Path, ratings: Ratings, rated: RatedStudy) -> Iterator[str]:
    asked = len(rated.study.items) * len(FORMS[rated.study.kind].questions)
    if (given := sum(map(len, ratings.answers.values()))) < asked:
        yield f"{path} answers {given:,} of {asked:,} questions."
    if any(each.person == ratings.person and each != ratings for each in rated.files):
        yield (
            f"{path}: {brief(ratings.rater)} has another file too; where both answer a question, "
            "the one that was saved later counts."
        )
