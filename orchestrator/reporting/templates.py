"""Load Jinja templates with autoescaping, so that users' text cannot become HTML."""

from collections.abc import Callable
from importlib.resources.abc import Traversable
from typing import Any

from jinja2 import Environment, StrictUndefined, Template


def template(file: Traversable, **filters: Callable[[Any], str]) -> Template:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= filters
    return environment.from_string(file.read_text("utf-8"))
