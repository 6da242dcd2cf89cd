"""Which of a table's columns is the text, which the label, and so on."""

import re
from collections.abc import Container, Iterable, Sequence

from workloads.datasets.own.records import RowError
from workloads.datasets.own.settings import OwnFiles
from workloads.errors import brief

USUAL_NAMES = {
    "text": "text tweet tweet_text post sentence review comment comment_text content body document "
    "argument premise sentence1 question1 text_a",
    "label": "label labels stance gold_label class category sentiment polarity classification cats",
    "topic": "topic target topic_str claim aspect question query hypothesis sentence2 question2 "
    "text_b",
    "rationale": "rationale rationales spans highlights mask rationale_mask word_scores weights",
    "id": "id uid guid idx new_id example_id",
    "split": "split set subset partition",
    "words": "tokens words",
}


def plain(name: object) -> str:
    return re.sub(r"[\W_]+", "", str(name).casefold())


_ROLES = {plain(name): role for role, names in USUAL_NAMES.items() for name in names.split()}


def recognised(names: Iterable[object], settings: OwnFiles) -> int:
    """How many kinds of column these are; 0 if none is a text. It tells a header from a title."""
    mapped = {plain(name): role for role, name in settings.mapped_columns.items() if name}
    roles = {mapped.get(plain(name)) or _usual_role(name) for name in names} - {None}
    return len(roles) if roles & {"text", "words"} else 0


def has_a_label(names: Iterable[object]) -> bool:
    return "label" in map(_usual_role, names)


def resolve(
    names: Sequence[str], settings: OwnFiles, unread: Container[str] = ()
) -> dict[str, str]:
    """The column of each role that has one. A role's own name wins over the others for it."""
    mapping, columns = settings.mapped_columns, {}
    taken = {plain(name) for name in mapping.values() if name}
    for role in USUAL_NAMES:
        if role in unread:
            continue
        if (wanted := mapping.get(role)) is None:
            usual = [n for n in names if _usual_role(n) == role and plain(n) not in taken]
            found = [name for name in usual if plain(name) == role] or usual
        elif wanted:
            found = [wanted] if wanted in names else [n for n in names if plain(n) == plain(wanted)]
        else:
            continue
        if len(found) > 1 and role != "words":
            raise RowError(
                f"{brief(found[0])} and {brief(found[1])} could both be the {role}; "
                f"name one with data.columns.{role}"
            )
        if found:
            columns[role] = found[0]
    return columns


def lacking(role: str, names: Sequence[str], settings: OwnFiles) -> str:
    wanted = settings.mapped_columns.get(role)
    among = f"among {brief(list(names), 200)}"
    if wanted:
        return f"there is no column {brief(wanted)} (data.columns.{role}) {among}"
    return f"there is no column '{role}' {among}; name it with data.columns.{role}"


def _usual_role(name: object) -> str | None:
    """A number after a name, as in `Target 1`, does not change its meaning."""
    return _ROLES.get(plain(name)) or _ROLES.get(plain(name).rstrip("0123456789"))
