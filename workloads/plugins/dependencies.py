"""Find everything that a plug-in's result depends on, and hash it for the keys.

That is the statement that defines it, every top-level name that it reads in any of the user's
modules, those names' values, and the files that its strings name. Comments, docstrings, layout and
unrelated functions play no part. A statement that may have side effects counts for every plug-in.
"""

import ast
import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Mapping, Set
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property, partial
from inspect import isclass, isfunction, unwrap
from pathlib import Path, PurePath
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch

from workloads.plugins import Declaration
from workloads.plugins.data_files import (
    Files,
    file_digest,
    in_folders,
    named_by,
    outputs_of,
    strings_in,
)
from workloads.plugins.source import Source, global_names, imported_by, is_main_block, lines_of

_REFLECTION = {"globals", "eval", "exec", "__import__", "importlib", "import_module", "sys.modules"}
"""Code that uses one of these could read any name, so it depends on all of them."""


@dataclass
class Dependencies:
    parts: dict[str, Any] = field(default_factory=dict)  # what is hashed, by its name
    files: Files = field(default_factory=dict)
    outputs: set[str] = field(default_factory=set)  # the variables that name files which it writes
    attributes: set[str] = field(default_factory=set)  # such as the `embeddings` of a view
    methods: list[ast.expr] = field(default_factory=list)  # the argument of each `.attribution()`
    assigned: set[str] = field(default_factory=set)
    """The variables that may hold something other than the plug-in's argument of the same name."""

    @cached_property
    def digest(self) -> str:
        files = sorted({(file.name, file_digest(file)) for file in self.files})
        return hashlib.sha256(json.dumps([self.parts, files], sort_keys=True).encode()).hexdigest()


def dependencies_of(source: Source, declaration: Declaration) -> Dependencies:
    """Find a plug-in's dependencies. Call this before any plug-in can have changed a global."""
    module, line = declaration.statement
    if module not in source.modules:
        raise declaration.error("is not in a Python file that xstance can read")
    search = _Search(source, module)
    statements = search.index[module].statements
    search.own = next(each for each in statements if line <= (each.end_lineno or 0))
    result = vars(source.modules[module]).get(declaration.name)
    is_wrapped = all(result is not each.function for each in source.declarations)
    if (
        isinstance(search.own, ast.FunctionDef)
        and is_wrapped
        and len(search.own.decorator_list) > 1
    ):
        raise declaration.error(f"has a decorator above xstance.{declaration.kind}; put it below")
    search.add(module, "<plug-in>", [search.own])
    for name, index in search.index.items():
        if index.effects:
            search.add(name, "<effects>", index.effects)
    # A folder or a variable may be named in one statement, and joined or looked up in another.
    found = search.found
    found.files |= in_folders(source, module, search.folders, search.strings - found.outputs)
    if not {"environ", "getenv"}.isdisjoint(search.identifiers):
        found.parts |= {f"${each}": os.environ[each] for each in search.strings & os.environ.keys()}
    return found


class _Index:
    """A module's top-level statements, sorted into definitions and possible side effects."""

    def __init__(self, text: bytes, declared_at: Set[int], read: Set[str]) -> None:
        self.statements = [
            each for each in _without_docstrings(text).body if not is_main_block(each)
        ]
        self.definitions: defaultdict[str, list[ast.stmt]] = defaultdict(list)
        self.effects: list[ast.stmt] = []
        for statement in self.statements:
            if isinstance(statement, ast.Import | ast.ImportFrom):
                for alias in statement.names:  # one by one, so that sorting them changes nothing
                    alone = copy(statement)
                    alone.names = [alias]
                    self.definitions[alias.asname or alias.name.partition(".")[0]].append(alone)
            elif (names := _defined_by(statement)) and not _is_a_discarded_call(statement, read):
                for name in names:
                    self.definitions[name].append(statement)
            elif declared_at.isdisjoint(lines_of(statement)) and not isinstance(
                statement, ast.Pass
            ):
                self.effects.append(statement)


class _Search:
    """Follows the names that a plug-in reads through the user's modules, and fills `found`."""

    own: ast.stmt  # the statement that declared the plug-in

    def __init__(self, source: Source, home: str) -> None:
        self.source, self.home, self.found = source, home, Dependencies()
        self.strings: set[str] = set()  # the string literals of the statements that it reaches
        self.identifiers: set[str] = set()  # their variables and attributes
        self.folders: set[Path] = set()  # the absolute paths among the globals' values
        read = {
            getattr(node, "id", None) or getattr(node, "attr", None) or getattr(node, "name", "")
            for text in source.texts.values()
            for node in ast.walk(ast.parse(text))
            if not isinstance(getattr(node, "ctx", None), ast.Store)
        }
        declared = [each.statement for each in source.declarations]
        self.index = {
            name: _Index(text, {line for module, line in declared if module == name}, read)
            for name, text in source.texts.items()
        }

    def add(self, module: str, name: str, statements: list[ast.stmt]) -> None:
        """Record the statements under the name, and follow whatever they refer to."""
        self.found.parts[self._key(module, name)] = list(map(ast.unparse, statements))
        for statement in statements:
            is_an_import = isinstance(statement, ast.Import | ast.ImportFrom)
            for imported, member in imported_by(statement, self._package(module)):
                if member:
                    self._follow(imported, [member], whole=not is_an_import)
                elif not is_an_import:  # inside a function, under a local name
                    self._follow_all(imported.partition(".")[0])
            if is_an_import:
                continue
            code = compile(ast.Module([statement], []), "", "exec", dont_inherit=True)
            for chain in global_names(code):
                self._follow(module, chain)
                if not _REFLECTION.isdisjoint([chain[0], ".".join(chain[:2])]):
                    self._follow_all("")
            self._read(module, statement)

    def _follow(self, module: str, chain: list[str], whole: bool = True) -> None:
        """Add a module's global. If that is a module too, only the attribute that is read counts.

        Where none is read, the `whole` module counts.
        """
        name, *attributes = chain
        inner = f"{module}.{name}"  # if it is in a folder with no __init__.py
        if module in self.index:
            value = vars(self.source.modules[module]).get(name)
            self._add_global(module, name)
            inner = value.__name__ if isinstance(value, ModuleType) else inner
        if any(f"{each}.".startswith(f"{inner}.") for each in self.index):
            if attributes:
                self._follow(inner, attributes)
            elif whole:
                self._follow_all(inner)

    def _add_global(self, module: str, name: str) -> None:
        namespace, definitions = vars(self.source.modules[module]), self.index[module].definitions
        exists = name in definitions or (name in namespace and not name.startswith("__"))
        if not exists or self._key(module, name) in self.found.parts:
            return
        self.add(module, name, definitions.get(name, []))
        self.found.parts[self._key(module, f"{name} =")] = self._describe(namespace.get(name), ())
        for star in definitions.get("*", []):
            for imported, _ in imported_by(star, self._package(module)):
                self._follow(imported, [name], whole=False)

    def _follow_all(self, package: str) -> None:
        """Add every definition of the modules in a package, or of all of them."""
        for module, index in self.index.items():
            if not package or f"{module}.".startswith(f"{package}."):
                for name in list(index.definitions):
                    self._follow(module, [name], whole=False)

    def _read(self, module: str, statement: ast.stmt) -> None:
        """Note the attributes, methods, files and environment variables that a statement uses."""
        found, nodes = self.found, list(ast.walk(statement))
        attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
        variables = [node for node in nodes if isinstance(node, ast.Name)]
        found.attributes |= {each.attr for each in attributes}

        settings: set[ast.AST] = set()  # the plug-in's own arguments
        if statement is self.own and isinstance(statement, ast.FunctionDef):
            settings.update(ast.walk(statement.args))
        found.assigned |= {each.id for each in variables if isinstance(each.ctx, ast.Store)}
        found.assigned |= {n.arg for n in nodes if isinstance(n, ast.arg) and n not in settings}
        calls = {node.func: node for node in nodes if isinstance(node, ast.Call)}
        for each in attributes:
            is_the_decorator = (
                each in getattr(statement, "decorator_list", ())
                or ast.unparse(each.value) == "xstance"
            )
            if each.attr == "attribution" and not is_the_decorator:
                call = calls.get(each)  # or it is passed on, and could be given any name
                found.methods += [*call.args, *(k.value for k in call.keywords)] if call else [each]

        self.identifiers |= {*found.attributes, *(each.id for each in variables)}
        self.strings |= strings_in(statement)
        found.files |= named_by(self.source, module, statement)
        found.outputs |= outputs_of(self.source.texts[module])

    def _describe(self, value: Any, above: tuple[int, ...]) -> Any:
        """Return a global's value as JSON, since its statement alone may not decide it.

        `above` has the ids of the containers that it lies in, to stop at a cycle.
        """
        if id(value) in above:
            return "itself"
        inner = partial(self._describe, above=(*above, id(value)))
        if isinstance(value, str | PurePath) and os.path.isabs(value):  # noqa: PTH117
            self.folders.add(Path(value))
            return "a path"  # since it differs from machine to machine
        if isinstance(value, bool | int | float | complex | str | bytes | PurePath | None):
            return repr(value)
        if isinstance(value, torch.nn.Module):
            return inner(value.state_dict())
        if isinstance(value, torch.Tensor):
            return inner(value.detach().cpu().double().numpy())
        if isinstance(value, np.ndarray | np.generic):
            if value.dtype == object:
                return inner(value.tolist())
            return [value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
        if isinstance(value, Mapping) and value is not os.environ:
            return [[inner(key), inner(each)] for key, each in value.items()]
        if isinstance(value, list | tuple | Set):
            items = list(map(inner, value))
            return sorted(items, key=json.dumps) if isinstance(value, Set) else items
        if isinstance(value, partial):
            return inner([value.func, value.args, value.keywords])
        function = unwrap(value) if callable(value) else value
        if isfunction(function) or isclass(function):
            if function.__module__ not in self.index:
                return function.__qualname__
            # It may be in a table that a decorator fills, or hold such a table itself.
            self._follow(function.__module__, [function.__qualname__.partition(".")[0]])
            cells = [cell.cell_contents for cell in getattr(function, "__closure__", None) or ()]
            tables = [
                (name, each)
                for name, each in vars(value).items()
                if isinstance(each, Mapping | list | Set) and not name.startswith("__")
            ]
            return [function.__qualname__, inner(cells), inner(tables)]
        if type(value).__module__ in self.index or isinstance(value, SimpleNamespace):
            return [inner(type(value)), inner(getattr(value, "__dict__", None))]
        return type(value).__name__

    def _package(self, module: str) -> str:
        return self.source.modules[module].__package__ or ""

    def _key(self, module: str, name: str) -> str:
        """The plug-in's own file may be renamed without changing its keys."""
        return name if module == self.home else f"{module}: {name}"


def _without_docstrings(text: bytes) -> ast.Module:
    tree = ast.parse(text)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            code = [
                each
                for each in node.body
                if not (isinstance(each, ast.Expr) and isinstance(each.value, ast.Constant))
            ]
            node.body = code or [ast.Pass(lineno=1, end_lineno=1, col_offset=0, end_col_offset=0)]
        elif isinstance(node, ast.Constant):
            node.kind = None  # the prefix of u"text"
    return tree


def _is_a_discarded_call(statement: ast.stmt, read: Set[str]) -> bool:
    """Whether it assigns a call's result that nobody reads, as in `_ = setup()`."""
    assigns_a_call = isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Call)
    return assigns_a_call and read.isdisjoint(_defined_by(statement))


def _defined_by(statement: ast.stmt) -> list[str]:
    """Return the names that a statement defines, if defining them is all that it does."""
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return [statement.name]
    if isinstance(statement, ast.With):  # as when a constant is read from a file
        names = list(map(_defined_by, statement.body))
        return [name for each in names for name in each] if all(names) else []
    if not isinstance(statement, ast.Assign | ast.AnnAssign):
        return []
    targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
    parts = [node for target in targets for node in ast.walk(target)]
    if any(isinstance(node, ast.Attribute | ast.Subscript) for node in parts):
        return []
    return [node.id for node in parts if isinstance(node, ast.Name)]
