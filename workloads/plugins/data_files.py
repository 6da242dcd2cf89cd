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
from workloads.plugins.source import Source, is_a_library, is_main_block, lines_of

Files = dict[Path, Path | None]
"""Each file, and where it goes in a copy of the code, if it lies in its module's folder."""

CODE_SUFFIXES = (".py", ".pyc", ".so")

_OF_PATHS = {"__file__", "Path", "open", "join", "glob", "listdir", "from_pretrained"}
_WRITE_TO_SELF = {"write_text", "write_bytes", "touch", "mkdir"}
_WRITE_TO_ARGUMENT = {"save", "savez", "savetxt", "savefig", "to_csv", "FileHandler", "basicConfig"}
_WRITING_MODE = re.compile(r"[wax][bt+]*")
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
    written = {each.path for each in opened if each.writes}
    foreign = [*_SYSTEM, os.environ["HF_HOME"]] if "HF_HOME" in os.environ else _SYSTEM

    def is_an_input(path: Path) -> bool:
        is_inside = path.is_relative_to(folder)
        parts = (path.relative_to(folder) if is_inside else path).parts
        is_a_cache = any(part.startswith(".") or part == "nltk_data" for part in parts)
        is_foreign = is_a_library(str(path)) or any(map(path.is_relative_to, foreign))
        return path.is_file() and not is_a_cache and (is_inside or not is_foreign)

    return [each for each in opened if each.path not in written and is_an_input(each.path)]


def named_by(source: Source, module: str, statement: ast.stmt) -> Files:
    """Find the files that a statement opened on import, or whose name or folder it spells."""
    folder, outputs = source.path_of(module).parent, outputs_of(source.texts[module])
    names = strings_in(statement) - outputs
    found = [path for path in _opened_by(source, module, statement) if path.name not in outputs]
    if _handles_paths(statement):
        for name in names:
            if _is_a_data_folder(folder, name):
                found += _visible((folder / name).rglob("*"), folder)
    return _placed(source, module, found) | in_folders(source, module, [folder], names)


def _opened_by(source: Source, module: str, statement: ast.stmt) -> Iterator[Path]:
    """Yield the files, other than modules, that a top-level statement read on import."""
    modules, lines = set(map(source.path_of, source.modules)), lines_of(statement)
    for path, _, (opener, line) in inputs_among(source.opened, source.root_of(module)):
        if opener == module and line in lines and path not in modules and path.suffix != ".pyc":
            yield path


def _handles_paths(statement: ast.stmt) -> bool:
    """Whether its strings may be paths. Elsewhere, "data" is more likely a key than a folder."""
    nodes = list(ast.walk(statement))
    joins = any(isinstance(node, ast.BinOp) and strings_in(node.right) for node in nodes)
    return joins or not _OF_PATHS.isdisjoint(map(_name, nodes))


def _is_a_data_folder(parent: Path, name: str) -> bool:
    """Whether the name is of a folder below `parent` that is not a workspace."""
    is_below = name.strip("./ ") and not Path(name).is_absolute() and ".." not in Path(name).parts
    path = parent / name
    return bool(is_below) and os.path.isdir(path) and not (path / "workspace.json").exists()


def in_folders(source: Source, module: str, folders: Iterable[Path], names: Set[str]) -> Files:
    """Find the files that any of the names has in any of the folders."""
    paths = (folder / os.path.expanduser(name) for folder in folders for name in names)
    files = (Path(os.path.normpath(path)) for path in paths if os.path.isfile(path))
    data = (file for file in files if file.suffix not in CODE_SUFFIXES and file.name[0] != ".")
    return _placed(source, module, data)


def _placed(source: Source, module: str, files: Iterable[Path]) -> Files:
    root = source.root_of(module)
    return {file: file.relative_to(root) if file.is_relative_to(root) else None for file in files}


def _visible(paths: Iterable[Path], folder: Path) -> Iterator[Path]:
    """Yield the data files among the paths, but no hidden one, since those may hold secrets."""
    for path in paths:
        is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if path.is_file() and path.suffix not in CODE_SUFFIXES and not is_hidden:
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
    for path in paths:  # which grows, as variables are traced to the values assigned to them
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
    """Install the audit hook once, since it can never be removed."""

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and (opened := _opened.get()) is not None:
            path, _, flags = arguments
            if not isinstance(path, int):
                writes = bool(flags & (os.O_WRONLY | os.O_RDWR))
                absolute = Path(os.path.abspath(os.fsdecode(path)))
                opened.append(Opened(absolute, writes, running_statement()))

    sys.addaudithook(note)


def _name(node: ast.AST) -> str:
    return getattr(node, "id", None) or getattr(node, "attr", "")
