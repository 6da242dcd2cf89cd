"""Turn a function from a notebook or a script into a module that another process can import.

The module holds the function's source, and the helpers, constants and imports that it uses, as they
are now. It is plain text, so it is hashed, stored and read like any plug-in's file.
"""

import ast
import inspect
import math
import os
import re
import sys
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from types import ModuleType
from typing import Any, Self

from workloads.plugins import DECLARED, Declaration, declaration_of
from workloads.plugins.source import global_names, is_a_library, strings_reached_by


def file_of(function: Callable[..., Any]) -> str | None:
    """Return what a sweep file would list for the function, if a module defines it at its top."""
    declaration, inner = declaration_of(function), inspect.unwrap(function)
    module = sys.modules.get(inner.__module__)
    if inner.__module__ == "__main__" or getattr(module, declaration.name, None) is not function:
        return None
    if is_a_library(str(declaration.file)):
        return inner.__module__
    is_in_a_package = "." in inner.__module__
    if is_in_a_package or not declaration.file.is_file():
        return None
    return str(declaration.file.resolve())


def functions_named_in(settings: Any) -> list[Callable[..., Any]]:
    """Return the decorated functions that some settings name, and the methods that those name."""
    main, words = vars(sys.modules["__main__"]), _words(settings)
    # A function of the notebook is left out once its name stands for something else.
    latest = {
        each.name: each
        for each in DECLARED
        if each.statement[0] != "__main__" or main.get(each.name, each.function) is each.function
    }
    found = [each for name, each in latest.items() if name in words]
    for each in found:  # the list grows, so the methods that methods name are found too
        named = [latest[name] for name in sorted(strings_reached_by(each.function) & latest.keys())]
        found += [one for one in named if one.kind == "attribution" and one not in found]
    return [each.function for each in found]


@dataclass
class Module:
    """The source of a module that defines one plug-in, and everything that it uses."""

    plugin: Declaration
    import_path: set[str] = field(default_factory=set)  # the folders of the user's own modules
    _statements: dict[str, str] = field(default_factory=dict)  # by the name that each defines
    _values: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, function: Callable[..., Any]) -> Self:
        module = cls(declaration_of(function))
        module._define(module.plugin.name, function)
        return module

    @property
    def text(self) -> str:
        plugin = self.plugin
        options = f"(better={plugin.better!r})" if plugin.better else ""
        declared = f"{plugin.name} = xstance.{plugin.kind}{options}({plugin.name})"
        return "\n".join(["import xstance", *self._statements.values(), declared, ""])

    def files(self) -> dict[Path, bytes]:
        """Return the files of the current folder that its strings name, which must go with it."""
        nodes = ast.walk(ast.parse(self.text))
        paths = (Path(str(node.value)) for node in nodes if isinstance(node, ast.Constant))
        return {path: path.read_bytes() for path in paths if _is_a_visible_file_here(path)}

    def _define(self, name: str, value: Any) -> None:
        """Add the statement that gives a name its value, after those that it needs."""
        if name in self._values:
            if self._values[name] is not value:
                raise self.plugin.error(f"uses two variables named {name}; rename one")
            return
        self._values[name] = value
        home = _home_of(value) if value is not self.plugin.function else None
        if isinstance(value, ModuleType):
            self._note_import(value.__name__)
            self._statements[name] = f"import {value.__name__} as {name}"
        elif home:
            self._note_import(home)
            self._statements[name] = f"from {home} import {value.__name__} as {name}"
        elif callable(value) and _has_source(value):
            self._copy_source(name, value)
        else:
            self._statements[name] = f"{name} = {self._literal(name, value)}"

    def _copy_source(self, name: str, value: Any) -> None:
        """Copy a function as it is now. Only a library's decorators are applied again."""
        is_plain = inspect.isfunction(value) and not is_a_library(value.__code__.co_filename)
        function = value if is_plain else inspect.unwrap(value)
        try:
            text = inspect.getsource(getattr(function, "__code__", function))
            (definition,) = ast.parse(textwrap.dedent(text)).body
        except (OSError, TypeError, SyntaxError, ValueError):
            definition = None
        if not isinstance(definition, ast.FunctionDef | ast.ClassDef):
            raise self.plugin.error(
                f"needs {name}, whose source cannot be copied; define it with def, or in a file"
            )
        scope = getattr(function, "__globals__", None) or vars(sys.modules[function.__module__])
        if isinstance(definition, ast.FunctionDef):
            scope = scope | dict(inspect.getclosurevars(function).nonlocals)
            self._fix_signature(definition, function)
            kept = () if is_plain else definition.decorator_list
            definition.decorator_list = [each for each in kept if not _is_ours(each, scope)]
            if function is not value and not definition.decorator_list:
                raise self.plugin.error(
                    f"needs {name}, which was wrapped after it was defined; use @ on its def"
                )
        definition.name = name
        code = compile(ast.unparse(definition), "", "exec", dont_inherit=True)
        for used, *attributes in global_names(code):
            # IPython puts an `open` of its own among the globals, and the built-in one will do.
            is_open = getattr(scope.get(used), "__name__", "") == "open"
            if used in scope and used != "__name__" and not is_open:
                self._define(used, scope[used])
                self._import_submodules(scope[used], attributes)
        self._statements[name] = ast.unparse(definition)

    def _import_submodules(self, module: Any, attributes: list[str]) -> None:
        """Import each submodule on a path such as `xml.dom.minidom`, as its parent may not."""
        if not isinstance(module, ModuleType):
            return
        for attribute in attributes:
            if (inner := f"{module.__name__}.{attribute}") not in sys.modules:
                return
            self._statements[inner] = f"import {inner} as _"
            module = sys.modules[inner]

    def _fix_signature(self, definition: ast.FunctionDef, function: Any) -> None:
        """Write the defaults as the values that they have."""
        arguments, defaults = definition.args, function.__kwdefaults__ or {}

        def node(value: Any) -> ast.expr:
            text = self._literal(f"a default of {definition.name}", value)
            return ast.parse(text, mode="eval").body

        arguments.defaults = list(map(node, function.__defaults__ or ()))
        names = (each.arg for each in arguments.kwonlyargs)
        arguments.kw_defaults = [node(defaults[n]) if n in defaults else None for n in names]

    def _literal(self, name: str, value: Any) -> str:
        kind, library = type(value), type(value).__module__.partition(".")[0]
        if kind is float and not math.isfinite(value):
            return f"float('{value}')"
        if kind in (bool, int, float, str, bytes, range, type(None)):
            return repr(value)
        if kind is dict:
            pairs = (
                f"{self._literal(name, k)}: {self._literal(name, v)}" for k, v in value.items()
            )
            return f"{{{', '.join(pairs)}}}"
        if kind in (list, tuple, set, frozenset):
            items = [self._literal(name, each) for each in value]
            items = sorted(items) if kind in (set, frozenset) else items
            return f"{kind.__name__}([{', '.join(items)}])"
        if isinstance(value, PurePath):
            self._statements["pathlib"] = "import pathlib"
            return f"pathlib.Path({str(Path(value).absolute())!r})"
        if isinstance(value, re.Pattern):
            self._statements["re"] = "import re"
            return f"re.compile({value.pattern!r}, {value.flags})"
        if library == "torch" and kind.__name__ in ("device", "dtype"):
            self._statements["torch"] = "import torch"
            return f"torch.{value!r}" if kind.__name__ == "device" else repr(value)
        if library in ("numpy", "torch") and hasattr(value, "tolist"):
            self._statements[library] = f"import {library}"
            values = self._literal(name, value.tolist())
            if library == "torch":
                return f"torch.tensor({values}, dtype={value.dtype})"
            return f"numpy.array({values}, dtype='{value.dtype}')[()]"
        advice = (
            "give a table to xstance.sweep as data"
            if self.plugin.kind == "dataset"
            else "make it inside the function, or define both in a file"
        )
        raise self.plugin.error(
            f"uses {name}, a {kind.__name__}, which cannot be written as source; {advice}"
        )

    def _note_import(self, module: str) -> None:
        top = sys.modules[module.partition(".")[0]]
        place = next(iter(getattr(top, "__path__", ())), None) or getattr(top, "__file__", None)
        if place and not is_a_library(place) and top.__name__ != "xstance":
            self.import_path.add(str(Path(place).resolve().parent))


def _has_source(value: Callable[..., Any]) -> bool:
    return inspect.isclass(value) or inspect.isfunction(inspect.unwrap(value))


def _is_a_visible_file_here(path: Path) -> bool:
    if path.is_absolute() or any(part.startswith(".") for part in path.parts):
        return False
    return os.path.isfile(path)  # noqa: PTH113 - `Path.is_file` raises if a name is too long


def _home_of(value: Any) -> str | None:
    """Return a module from which a function or a class can be imported, if there is one."""
    if not callable(value):
        return None
    candidates = (
        getattr(value, "__module__", None),
        type(getattr(value, "__self__", value)).__module__,
    )
    for name in (each for each in candidates if each and each != "__main__"):
        if getattr(sys.modules.get(name), getattr(value, "__name__", ""), None) is value:
            return name
    return None


def _is_ours(decorator: ast.expr, scope: Mapping[str, Any]) -> bool:
    first = re.split(r"[.(]", ast.unparse(decorator))[0]
    found = scope.get(first)
    is_the_module = "xstance" in (first, getattr(found, "__name__", ""))
    return is_the_module or getattr(found, "__module__", "") == "workloads.plugins"


def _words(value: Any) -> set[str]:
    if isinstance(value, Mapping):
        return _words([*value, *value.values()])
    if isinstance(value, list | tuple):
        return {word for each in value for word in _words(each)}
    return {value.partition(".")[0]} if isinstance(value, str) else set()
