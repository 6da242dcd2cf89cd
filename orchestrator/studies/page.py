"""The raters' page. It is given nothing that tells the models apart, so it cannot reveal them."""

from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from importlib.resources import files
from typing import NamedTuple

from orchestrator.templates import template
from workloads.humans.questions import Form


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
