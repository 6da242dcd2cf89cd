"""Store a rating study: which trials each item shows, and every file of ratings."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal, TypeVar

from pydantic import AwareDatetime, Field, StrictInt, StringConstraints, ValidationError

from orchestrator.keys import key_of
from orchestrator.storage import Location
from orchestrator.workspace import Workspace
from orchestrator.workspace.records import Record, SweepRun
from workloads.errors import InputError
from workloads.humans.questions import Kind

_RECORD = "study.json"
_RESULTS_VERSION = 2  # raise it when the same ratings would give other figures
_FEWEST_TO_TELL = 5  # shared answers that it takes to call two files copies
_SAME_SHARE = 0.95  # of the shared answers, since a rater may change a few between two saves

Stored = TypeVar("Stored", bound=Record)


class Item(Record, frozen=True):
    example: str  # its id among the test examples
    trials: tuple[int, ...]  # by their places in the study, in the order shown
    omega: dict[str, float] = Field({})  # by attribution method, for one trial's annotated example


class Study(Record, frozen=True):
    id: str
    kind: Kind
    method: str
    keys: tuple[str, ...]
    names: tuple[str, ...]
    data: str | None  # the name of a published data set
    items: tuple[Item, ...]


class Ratings(Record, frozen=True):
    """The file that the page saves."""

    format: Literal[1]
    study: Annotated[str, Field(pattern="^[0-9a-f]{12}$")]
    rater: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
    session: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    """A random id for each new set of answers, which stays when the rater's name changes."""
    saved: AwareDatetime
    answers: dict[int, dict[str, StrictInt]]  # by the item's number, from 1, and the question

    @property
    def key(self) -> str:
        return key_of(self.model_dump(mode="json", exclude_none=True))

    @property
    def person(self) -> str:
        return " ".join(self.rater.casefold().split())

    def compared_with(self, other: "Ratings") -> list[bool]:
        """Return, for each question that both answer, whether their answers are the same."""
        return [
            other.answers[item][question] == answer
            for item, own in self.answers.items()
            for question, answer in own.items()
            if question in other.answers.get(item, {})
        ]

    def agrees_with(self, other: "Ratings") -> bool:
        same = self.compared_with(other)
        return sum(same) >= _SAME_SHARE * len(same)

    def looks_copied_from(self, other: "Ratings") -> bool:
        """Return whether two files without sessions agree as only one rater's saves would."""
        enough = len(self.compared_with(other)) >= _FEWEST_TO_TELL
        return not (self.session or other.session) and enough and self.agrees_with(other)


@dataclass(frozen=True)
class RatedStudy:
    study: Study
    files: tuple[Ratings, ...]

    @cached_property
    def by_name(self) -> list[Ratings]:
        """The merged ratings under each rater's name."""
        people = sorted({file.person for file in self.files})
        return [_merged([f for f in self.files if f.person == person]) for person in people]

    @cached_property
    def raters(self) -> list[list[Ratings]]:
        """Each rater's ratings: one set, unless a copy is stored under another name."""
        raters: list[list[Ratings]] = []
        for each in self.by_name:
            if same := next((r for r in raters if each.looks_copied_from(r[0])), None):
                same.append(each)
            else:
                raters.append([each])
        return raters

    @cached_property
    def ratings(self) -> list[Ratings]:
        """The merged ratings of each rater."""
        return list(map(_merged, self.raters))

    @property
    def content(self) -> str:
        keys = sorted(each.key for each in self.files)
        return key_of({self.study.id: keys, "version": _RESULTS_VERSION})


def _merged(files: Sequence[Ratings]) -> Ratings:
    """Merge one rater's files. Where several answer a question, the latest counts."""
    files = sorted(files, key=lambda each: (each.saved, each.key))
    answers: dict[int, dict[str, int]] = {}
    for file in files:
        answers |= {item: answers.get(item, {}) | own for item, own in file.answers.items()}
    session = next((each.session for each in reversed(files) if each.session), None)
    return files[-1].model_copy(update={"answers": answers, "session": session})


def ids(workspace: Workspace) -> list[str]:
    folder = workspace.root / "studies"
    return [name for name in folder.names() if (folder / f"{name}/{_RECORD}").size() is not None]


def save(workspace: Workspace, study: Study) -> None:
    (workspace.root / "studies").make_folder()
    (_folder(workspace, study.id) / _RECORD).write_bytes(study.model_dump_json().encode())


def add(workspace: Workspace, ratings: Ratings) -> None:
    file = _folder(workspace, ratings.study) / f"ratings/{ratings.key}.json"
    file.write_bytes(ratings.model_dump_json(exclude_none=True).encode())


def read(workspace: Workspace, id_: str) -> RatedStudy:
    folder = _folder(workspace, id_)
    names = (name for name in (folder / "ratings").names() if not name.startswith("."))
    files = tuple(_parsed(Ratings, folder / f"ratings/{name}") for name in names)
    return RatedStudy(_parsed(Study, folder / _RECORD), files)


def rated_in(workspace: Workspace, run: SweepRun) -> list[RatedStudy]:
    """Return the studies that have ratings and include one of the run's trials."""
    keys = {each.key for each in run.trials}
    studies = (read(workspace, id_) for id_ in ids(workspace))
    return [each for each in studies if each.files and keys.intersection(each.study.keys)]


def _folder(workspace: Workspace, id_: str) -> Location:
    return workspace.root / f"studies/{id_}"


def _parsed(kind: type[Stored], file: Location) -> Stored:
    try:
        return kind.model_validate_json(file.read_bytes())
    except ValidationError:
        raise InputError(f"{file} is damaged; remove it, and export or import it again") from None
