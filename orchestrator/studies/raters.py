"""Whose a file of ratings is. A rater may save under two names, and two may choose one name."""

from itertools import count
from pathlib import Path
from typing import Literal

from orchestrator.keys import key_of
from orchestrator.workspace.studies import RatedStudy, Ratings
from workloads.errors import InputError, brief

Raters = Literal["same", "different"]
"""The user's word on files that could be from one rater or from two."""


def attributed(path: Path, file: Ratings, rated: RatedStudy, decision: Raters | None) -> Ratings:
    """Return the file under the name by which the study knows its rater."""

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
        if stored and not decision:  # it is imported again
            return stored
        others = [by_name[person] for person in sorted(in_session)]
        other = max(others, key=lambda each: sum(file.compared_with(each)))
        doubt = (
            f"was begun as the answers of {brief(other.rater)}, but has another name and answers"
        )
        if file.agrees_with(other) or is_same_rater(doubt):
            return _named(file, other.rater)
    if namesake := by_name.get(file.person):
        rivals = file.session and namesake.session and file.compared_with(namesake)
        doubt = f"and a file that was begun separately both have the name {brief(file.rater)}"
        if rivals and not is_same_rater(doubt):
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
            # A session of its own records the decision.
            return file.model_copy(update={"session": key_of({"rater": file.person})})
    return file


def _named(file: Ratings, rater: str) -> Ratings:
    return file.model_copy(update={"rater": rater})
