"""One of the user's functions: its settings, the methods that it reads, and a checked call."""

import ast
import inspect
import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, chdir, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar, get_type_hints

import numpy as np
import torch
from pydantic import Field, PydanticUserError, ValidationError, create_model
from torch import Tensor

from workloads.plugins import Declaration
from workloads.plugins.data_files import CODE_SUFFIXES, file_digest, inputs_among, watching
from workloads.plugins.dependencies import Dependencies
from workloads.plugins.source import users_traceback
from workloads.plugins.view import View
from workloads.settings import Settings

Section = TypeVar("Section", bound=Settings)

_PREFIX = "argument_"  # of a keyword argument's field, so that it hides no attribute of ours


@dataclass(frozen=True)
class Function:
    declaration: Declaration
    dependencies: Dependencies | None = None  # unknown for `xstance.check`

    @property
    def name(self) -> str:
        return self.declaration.name

    @cached_property
    def defaults(self) -> dict[str, Any]:
        """The keyword arguments that become sweep keys: those with a number, text or None."""
        parameters = list(inspect.signature(self.declaration.function).parameters.values())
        if self.declaration.kind != "dataset":
            if not parameters or parameters[0].kind > inspect.Parameter.POSITIONAL_OR_KEYWORD:
                raise self.declaration.error("should take a view as its first argument")
            del parameters[0]
        named = [
            each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        ]
        for each in named:
            if each.default is each.empty:
                raise self.declaration.error(f"needs a default for its argument {each.name}")
        return {e.name: e.default for e in named if isinstance(e.default, int | float | str | None)}

    def section(self, base: type[Section], given: Mapping[str, Any] | None = None) -> type[Section]:
        """Subclass `base` with a setting for each keyword argument, whose default is in `given`."""
        if taken := sorted(self.defaults.keys() & base.model_fields.keys()):
            raise self.declaration.error(
                f"cannot have an argument {taken[0]}, because {self.name}.{taken[0]} is xstance's"
            )
        fields: dict[str, Any] = {
            _PREFIX + name: (
                self._type_of(name),
                Field((given or {}).get(name, value), alias=name, validate_default=True),
            )
            for name, value in self.defaults.items()
        }
        try:
            section = create_model(self.name, __base__=base, **fields)
            section.model_validate(self.defaults)
        except ValidationError as error:
            first = error.errors()[0]
            raise self.declaration.error(
                f"has a bad default for {first['loc'][0]}: {first['msg']}"
            ) from None
        except PydanticUserError:
            raise self.declaration.error("has an argument whose type a sweep cannot give") from None
        return section

    def _type_of(self, argument: str) -> Any:
        """Return its annotation, or its default's type if it has none that can be evaluated."""
        function, default = inspect.unwrap(self.declaration.function), self.defaults[argument]
        if argument in function.__annotations__:
            alone = SimpleNamespace(__annotations__={argument: function.__annotations__[argument]})
            with suppress(NameError):
                return get_type_hints(alone, function.__globals__, include_extras=True)[argument]
        return (int | float | str | bool | None) if default is None else type(default)

    def arguments(self, section: Settings) -> dict[str, Any]:
        return {name: getattr(section, _PREFIX + name) for name in self.defaults}

    def identity(self, arguments: Mapping[str, Any]) -> list[Any]:
        """Return what decides the function's own result, with any file that an argument names."""
        assert self.dependencies
        files = list(map(file_digest, self._named_files(arguments)))
        return [self.dependencies.digest, dict(arguments), files]

    def methods(self, arguments: Mapping[str, Any]) -> set[str] | None:
        """Return the names that it gives to `view.attribution`, or None if they could be any."""
        if self.dependencies is None:
            return None
        unchanged = arguments.keys() - self.dependencies.assigned
        names = set()
        for node in self.dependencies.methods:
            if isinstance(node, ast.Constant):
                names.add(str(node.value))
            elif isinstance(node, ast.Name) and node.id in unchanged:
                names.add(str(arguments[node.id]))
            else:
                return None
        return names

    def uses(self, *attributes: str) -> bool:
        """Return whether its code may read any of these attributes of a view."""
        return self.dependencies is None or not self.dependencies.attributes.isdisjoint(attributes)

    def reporting_errors(self) -> AbstractContextManager[None]:
        file = str(self.declaration.file)
        return users_traceback(
            f"the {self.declaration.kind} {self.name}", file, self.declaration.place
        )

    @contextmanager
    def _reading_known_files(self, arguments: Mapping[str, Any]) -> Iterator[None]:
        """Run in the function's own folder, and refuse it if it reads a file that no key covers."""
        if not self.dependencies:
            yield
            return
        with chdir(folder := self.declaration.file.parent), watching() as opened:
            yield
        for path, *_ in inputs_among(opened, folder):
            known = *self.dependencies.files, *self._named_files(arguments)
            is_an_output = path.name in {Path(each).name for each in self.dependencies.outputs}
            if not (path in known or is_an_output or path.suffix in CODE_SUFFIXES):
                raise self.declaration.error(
                    f"reads {path}, which xstance cannot foresee, so an edit to it would go "
                    "unnoticed. Read it at the top of your module, or spell out its whole name"
                )

    def _named_files(self, arguments: Mapping[str, Any]) -> list[Path]:
        """Return the files that arguments name by absolute paths. No others are on every node."""
        assert self.dependencies
        inputs = (each for name, each in arguments.items() if name not in self.dependencies.outputs)
        paths = (Path(each) for each in inputs if isinstance(each, str))
        return [path for path in paths if path.is_absolute() and os.path.isfile(path)]  # noqa: PTH113

    def __call__(self, view: View, arguments: Mapping[str, Any]) -> Tensor:
        """Call it, and check the result's type and shape. Reading values would wait for a GPU."""
        declaration = self.declaration
        with self.reporting_errors(), self._reading_known_files(arguments), torch.enable_grad():
            result = declaration.function(view, **arguments)
            if declaration.kind == "metric" and isinstance(result, list | np.ndarray):
                result = torch.tensor(np.array(result, float), device=view.labels.device)
        by_token = declaration.kind == "attribution"
        shape = list(view.mask.shape) if by_token else [len(view)]
        if not isinstance(result, Tensor) or list(result.shape) != shape:
            found = (
                f"the shape {list(result.shape)}"
                if isinstance(result, Tensor)
                else type(result).__name__
            )
            wanted = "[examples, tokens]" if by_token else "[examples]"
            raise declaration.error(
                f"should return a tensor of shape {wanted}, here {shape}, but returned {found}"
            )
        return result if result.is_floating_point() else result.float()
