"""What a workspace keeps of a rating study: who is behind each item, and every file of ratings."""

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
    saved: AwareDatetime
    answers: dict[int, dict[str, StrictInt]]  # by the item's number, from 1, and the question

    @property
    def key(self) -> str:
        return key_of(self.model_dump(mode="json"))

    @property
    def person(self) -> str:
        return " ".join(self.rater.casefold().split())


@dataclass(frozen=True)
class RatedStudy:
    study: Study
    files: tuple[Ratings, ...]

    @cached_property
    def ratings(self) -> list[Ratings]:
        """One for each rater: where their files answer the same question, the latest counts."""
        merged: dict[str, Ratings] = {}
        for file in sorted(self.files, key=lambda each: (each.saved, each.key)):
            earlier = merged[file.person].answers if file.person in merged else {}
            newer = {item: earlier.get(item, {}) | own for item, own in file.answers.items()}
            merged[file.person] = file.model_copy(update={"answers": earlier | newer})
        return [merged[person] for person in sorted(merged)]

    @property
    def content(self) -> str:
        return key_of({self.study.id: sorted(each.key for each in self.files)})


def ids(workspace: Workspace) -> list[str]:
    folder = workspace.root / "studies"
    return [name for name in folder.names() if (folder / f"{name}/{_RECORD}").size() is not None]


def save(workspace: Workspace, study: Study) -> None:
    (workspace.root / "studies").make_folder()
    (_folder(workspace, study.id) / _RECORD).write_bytes(study.model_dump_json().encode())


def add(workspace: Workspace, ratings: Ratings) -> None:
    file = _folder(workspace, ratings.study) / f"ratings/{ratings.key}.json"
    file.write_bytes(ratings.model_dump_json().encode())


def read(workspace: Workspace, id_: str) -> RatedStudy:
    folder = _folder(workspace, id_)
    names = (name for name in (folder / "ratings").names() if not name.startswith("."))
    files = tuple(_parsed(Ratings, folder / f"ratings/{name}") for name in names)
    return RatedStudy(_parsed(Study, folder / _RECORD), files)


def rated_in(workspace: Workspace, run: SweepRun) -> list[RatedStudy]:
    """The studies that have ratings, and one of the run's trials."""
    keys, studies = {each.key for each in run.trials}, (read(workspace, i) for i in ids(workspace))
    return [each for each in studies if each.files and keys.intersection(each.study.keys)]


def _folder(workspace: Workspace, id_: str) -> Location:
    return workspace.root / f"studies/{id_}"


def _parsed(kind: type[Stored], file: Location) -> Stored:
    try:
        return kind.model_validate_json(file.read_bytes())
    except ValidationError:
        raise InputError(f"{file} is damaged; remove it, and export or import it again") from None
