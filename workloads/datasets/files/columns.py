"""Which of a table's columns is the text, which the label, and so on."""

import re
from collections.abc import Container, Iterable, Mapping, Sequence

from workloads.datasets.files.records import RowError
from workloads.datasets.files.settings import OwnFiles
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


def usual_role(name: object) -> str | None:
    """A number after a name, as in `Target 1`, does not change its meaning."""
    return _ROLES.get(plain(name)) or _ROLES.get(plain(name).rstrip("0123456789"))


def recognised(names: Iterable[object], settings: OwnFiles) -> int:
    """How many kinds of column these are; 0 if none is a text. It tells a header from a title."""
    given = settings.mapped_columns.items()
    mapped = {plain(name): role for role, name in given if name and isinstance(name, str)}
    roles = {mapped.get(plain(name)) or usual_role(name) for name in names} - {None}
    return len(roles) if roles & {"text", "words"} else 0


def resolve(
    names: Sequence[str],
    passed_over: Container[str],
    settings: OwnFiles,
    unread: Container[str] = (),
) -> dict[str, str]:
    """The column of each role that has one. A role's own name wins over the others for it."""
    given = {
        role: _matching(wanted, names)
        for role, wanted in settings.mapped_columns.items()
        if wanted is not None
    }
    taken, columns = {plain(name) for found in given.values() for name in found}, {}
    free = [name for name in names if plain(name) not in taken and name not in passed_over]
    for role in USUAL_NAMES:
        if role in unread:
            continue
        usual = [name for name in free if usual_role(name) == role]
        found = given.get(role, [name for name in usual if plain(name) == role] or usual)
        if len(found) > 1 and role != "words":
            raise RowError(both(found[0], found[1], role))
        if found:
            columns[role] = found[0]
    for role in ("text", "topic"):
        if role in columns and columns[role] == columns.get("label"):
            raise RowError(
                f"{brief(columns[role])} cannot be both the {role} and the label; "
                f"name another with data.columns.{role}"
            )
    return columns


def both(first: str, second: str, role: str) -> str:
    return (
        f"{brief(first)} and {brief(second)} could both be the {role}; "
        f"name one with data.columns.{role}"
    )


def lacking(role: str, names: Sequence[str], settings: OwnFiles) -> str:
    wanted = settings.mapped_columns.get(role)
    among = f"among {brief(list(names), 200)}"
    if wanted:
        return f"there is no column {brief(wanted)} (data.columns.{role}) {among}"
    position = ", or give its position from 1 if the table has no header" * (role == "text")
    return f"there is no column '{role}' {among}; name it with data.columns.{role}{position}"


def described(columns: Mapping[str, str]) -> str:
    return ", ".join(f"{role} is {brief(name)}" for role, name in columns.items())


def _matching(wanted: str | int, names: Sequence[str]) -> list[str]:
    if not wanted:
        return []
    if isinstance(wanted, int):
        return list(names[wanted - 1 : wanted])
    return [wanted] if wanted in names else [n for n in names if plain(n) == plain(wanted)]
