"""Find the files that a plug-in reads, so that they are hashed and go with its code.

They are those that it opens on import, and those that its strings name. It may read no other.
"""

import ast
import hashlib
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from workloads.plugins import running_statement
from workloads.plugins.source import Source, is_a_library, is_main_block

Files = dict[Path, Path | None]
"""Each file, and where it goes in a copy of the code, if it lies in its module's folder."""

_OF_PATHS = {"__file__", "Path", "open", "join", "glob", "listdir", "from_pretrained"}
_WRITE_TO_SELF = {"write_text", "write_bytes", "touch", "mkdir"}
_WRITE_TO_ARGUMENT = {"save", "savez", "savetxt", "savefig", "to_csv", "FileHandler", "basicConfig"}
_WRITING_MODE = re.compile(r"[wax][bt+]*")
_NOT_DATA = (".py", ".pyc", ".so")
_SYSTEM = ("/dev", "/etc", "/proc", "/sys", "/usr")
_opened: ContextVar[list["Opened"] | None] = ContextVar("opened", default=None)


class Opened(NamedTuple):
    path: Path
    writes: bool
    statement: tuple[str, int]  # the module and line of the top-level statement that was running


@contextmanager
def watching() -> Iterator[list[Opened]]:
    """Collect the files that this thread opens."""
    _install_hook()
    token = _opened.set(opened := list[Opened]())
    try:
        yield opened
    finally:
        _opened.reset(token)


def inputs_among(opened: Sequence[Opened], folder: Path) -> list[Opened]:
    """Leave out what was written too, and the files of the system, of libraries and of caches."""
    written, hub = {each.path for each in opened if each.writes}, os.environ.get("HF_HOME", "/dev")

    def is_an_input(path: Path) -> bool:
        is_inside = path.is_relative_to(folder)
        parts = (path.relative_to(folder) if is_inside else path).parts
        is_a_cache = any(part.startswith(".") or part == "nltk_data" for part in parts)
        is_foreign = is_a_library(str(path)) or any(map(path.is_relative_to, (*_SYSTEM, hub)))
        return path.is_file() and not is_a_cache and (is_inside or not is_foreign)

    return [each for each in opened if each.path not in written and is_an_input(each.path)]


def named_by(source: Source, module: str, statement: ast.stmt) -> Files:
    """Find the files that a statement opened on import, or whose name or folder it spells."""
    nodes, folder = list(ast.walk(statement)), source.path_of(module).parent
    outputs, lines = (
        outputs_of(source.texts[module]),
        range(statement.lineno, (statement.end_lineno or 0) + 1),
    )
    modules = set(map(source.path_of, source.modules))
    found = [
        each.path
        for each in inputs_among(source.opened, source.root_of(module))
        if each.statement[0] == module and each.statement[1] in lines
        if each.path not in modules and each.path.suffix != ".pyc" and each.path.name not in outputs
    ]
    joins = any(isinstance(node, ast.BinOp) and strings_in(node.right) for node in nodes)
    may_name_folders = joins or not _OF_PATHS.isdisjoint(map(_name, nodes))
    for text in strings_in(statement) - outputs:
        path = folder / text
        is_inside = (
            text.strip("./ ") and not Path(text).is_absolute() and ".." not in Path(text).parts
        )
        if (
            may_name_folders
            and is_inside
            and os.path.isdir(path)
            and not (path / "workspace.json").exists()
        ):
            found += _visible(path.rglob("*"), folder)
    return placed(source, module, found) | in_folders(
        source, module, [folder], strings_in(statement) - outputs
    )


def in_folders(source: Source, module: str, folders: Iterable[Path], names: Set[str]) -> Files:
    """Find the files that any of the names has in any of the folders."""
    paths = (folder / os.path.expanduser(name) for folder in folders for name in names)
    files = (Path(os.path.normpath(path)) for path in paths if os.path.isfile(path))
    return placed(
        source, module, (f for f in files if f.suffix not in _NOT_DATA and f.name[0] != ".")
    )


def placed(source: Source, module: str, files: Iterable[Path]) -> Files:
    root = source.root_of(module)
    return {file: file.relative_to(root) if file.is_relative_to(root) else None for file in files}


def _visible(paths: Iterable[Path], folder: Path) -> Iterator[Path]:
    """Hidden files may hold secrets."""
    for path in paths:
        is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if path.is_file() and path.suffix not in _NOT_DATA and not is_hidden:
            yield path


def read_on_import(source: Source) -> Files:
    found = Files()
    for module, text in source.texts.items():
        for statement in ast.parse(text).body:
            if not (isinstance(statement, ast.FunctionDef) or is_main_block(statement)):
                found |= named_by(source, module, statement)
    return found


@cache
def outputs_of(text: bytes) -> set[str]:
    """Return the strings and variables that name what a module writes, such as a log.

    Such a file changes at every run, and decides no result.
    """
    nodes, paths = list(ast.walk(ast.parse(text))), list[ast.AST]()
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        name, owner = _name(call.func), getattr(call.func, "value", call.func)
        arguments = [*call.args, *(each.value for each in call.keywords)]
        modes = (str(each.value) for each in arguments if isinstance(each, ast.Constant))
        if name in _WRITE_TO_SELF:
            paths.append(owner)
        elif name == "open" and any(map(_WRITING_MODE.fullmatch, modes)):
            paths += [owner, *arguments]
        elif name in _WRITE_TO_ARGUMENT:  # as in torch.save(tensor, path), and save(path, array)
            paths += call.args[-1:] if ast.unparse(owner) == "torch" else arguments[:1]
    found: set[str] = set()
    for path in paths:
        found |= strings_in(path)
        variables = {node.id for node in ast.walk(path) if isinstance(node, ast.Name)} - found
        assignments = (node for node in nodes if isinstance(node, ast.Assign))
        paths += [each.value for each in assignments if variables & set(map(_name, each.targets))]
        found |= variables
    return found


def strings_in(node: ast.AST) -> set[str]:
    constants = (each.value for each in ast.walk(node) if isinstance(each, ast.Constant))
    return {value for value in constants if isinstance(value, str)}


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def _install_hook() -> None:
    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and (opened := _opened.get()) is not None:
            path, _, flags = arguments
            if not isinstance(path, int):
                writes = bool(flags & (os.O_WRONLY | os.O_RDWR))
                opened.append(
                    Opened(Path(os.path.abspath(os.fsdecode(path))), writes, running_statement())
                )

    sys.addaudithook(note)


def _name(node: ast.AST) -> str:
    return getattr(node, "id", None) or getattr(node, "attr", "")
