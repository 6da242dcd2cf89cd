"""Import the user's files, and keep a copy of exactly what was imported."""

import ast
import dis
import hashlib
import importlib
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager, suppress
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec, NamespaceLoader, PathFinder, SourceFileLoader
from importlib.util import find_spec, resolve_name
from inspect import isfunction, unwrap
from itertools import takewhile
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from workloads.errors import InputError, headline
from workloads.plugins import DECLARED, Declaration, PluginError

_NEVER_THE_USERS = {
    "xstance",
    "orchestrator",
    "workloads",
    "search_spaces",
    "torch",
    "transformers",
}
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
_OURS = Path(__file__).parents[1]


@dataclass
class Source:
    """Plug-in modules as they were imported, with the user's other modules that they import."""

    entries: list[str]  # the modules that were asked for
    origin: tuple[list[str], Path | None] | None = None
    """The arguments that import the user's own files again, unless these are from a copy."""
    modules: dict[str, ModuleType] = field(default_factory=dict)
    declarations: list[Declaration] = field(default_factory=list)
    texts: dict[str, bytes] = field(default_factory=dict)  # by module
    opened: list[Any] = field(default_factory=list)  # the files that importing them opened

    def path_of(self, module: str) -> Path:
        return Path(str(self.modules[module].__file__))

    def root_of(self, module: str) -> Path:
        """Return the folder from which the module was imported."""
        return self.path_of(module).parents[len(self.relative_path_of(module).parts) - 1]

    def relative_path_of(self, module: str) -> Path:
        """Return where the module lies in a folder from which it can be imported."""
        path = Path(*module.split("."))
        is_package = self.path_of(module).name == "__init__.py"
        return path / "__init__.py" if is_package else path.with_suffix(".py")


def import_plugins(names: Sequence[str], folder: Path | None, *, is_a_copy: bool = False) -> Source:
    """Import plug-ins, each named by the path of a file or by its module.

    They may import modules from their own folders and from `folder`. If that `is_a_copy` which
    was stored earlier, its modules come before any that are installed.
    """
    files = [Path(name) for name in names if name.endswith(".py")]
    copied = folder.iterdir() if folder and is_a_copy else ()
    homes = {
        path.stem: path.parent for path in copied if path.suffix == ".py" or any(path.rglob("*.py"))
    }
    for file in files:
        if not file.is_file():
            raise InputError(f"plugins: there is no file {file}")
        if homes.setdefault(file.stem, file.parent) != file.parent or _is_taken(file.stem):
            raise InputError(f"plugins: another module is named {file.stem} too; rename {file}")
    entries = [Path(name).stem if name.endswith(".py") else name for name in names]
    source = Source(list(dict.fromkeys(entries)), None if is_a_copy else (list(names), folder))
    finder, declared = _Finder(source, homes), len(DECLARED)
    try:
        with finder.installed([*(file.parent for file in files), *filter(None, [folder])]):
            for name in source.entries:
                finder.import_with_its_imports(name, folder)
    except BaseException:
        forget(source)
        raise
    finally:
        source.declarations = DECLARED[declared:]
        del DECLARED[declared:]
    return source


def exists(name: str, folder: Path) -> bool:
    """Return whether `import_plugins` would find a plug-in, without running anything."""
    if name.endswith(".py"):
        return Path(name).is_file()
    top = _top_level(name)
    return bool(
        PathFinder.find_spec(top, [str(folder)]) or (top not in sys.modules and find_spec(top))
    )


def forget(source: Source) -> None:
    """Unload the modules, so that the next import reads their files again."""
    tops = {_top_level(name) for name in (*source.entries, *source.texts)}
    for name in [name for name in sys.modules if _top_level(name) in tops]:
        loader = getattr(sys.modules[name], "__loader__", None)
        if isinstance(loader, _Loader | NamespaceLoader):
            del sys.modules[name]


def digest_of(files: Mapping[str, bytes]) -> str:
    digest = hashlib.sha256()
    for name, content in sorted(files.items()):
        digest.update(name.encode() + hashlib.sha256(content).digest())
    return digest.hexdigest()[:24]


def is_a_library(path: str | None) -> bool:
    """Return whether a file belongs to Python or to an installed package, and not to the user."""
    if not path or path.startswith("<frozen"):
        return True
    file = Path(path)
    installed = not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
    return installed or file.is_relative_to(_STANDARD_LIBRARY)


def is_main_block(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'"


def lines_of(statement: ast.stmt) -> range:
    return range(statement.lineno, (statement.end_lineno or 0) + 1)


def imported_by(node: ast.AST, package: str) -> Iterator[tuple[str, str | None]]:
    """Yield each module that an import below `node` names, and what it takes from it."""
    for each in ast.walk(node):
        if isinstance(each, ast.Import):
            yield from ((alias.name, None) for alias in each.names)
        elif isinstance(each, ast.ImportFrom) and (package or not each.level):
            module = resolve_name("." * each.level + (each.module or ""), package)
            yield from ((module, alias.name) for alias in each.names)


@contextmanager
def users_traceback(what: str, file: str | None = None, place: str = "") -> Iterator[None]:
    """Turn an error in the user's code into a `PluginError` that shows only their own frames."""
    try:
        yield
    except (Exception, SystemExit) as error:
        is_placed = isinstance(error, PluginError) and ", line " in str(error).partition(": ")[0]
        if is_placed or type(error).__name__ in ("BdbQuit", "OutOfMemoryError"):
            raise
        frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if frame.filename == file
            or not (is_a_library(frame.filename) or _is_ours(frame.filename))
        ]
        if isinstance(error, SyntaxError) and error.filename:
            frames.append(traceback.FrameSummary(error.filename, error.lineno, "<module>"))
        place = f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else place
        lines = "".join(traceback.format_list(frames))
        prefix = f"{place}: " if place else ""
        raise PluginError(f"{prefix}{what} failed: {_problem(error)}\n{lines}".rstrip()) from None


def _problem(error: BaseException) -> str:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, AttributeError) and (offered := getattr(error.obj, "OFFERS", None)):
        return f"a view has no '{error.name}'; it has {', '.join(offered)}"
    return headline(error)


def _top_level(module: str) -> str:
    return module.partition(".")[0]


def _is_ours(path: str) -> bool:
    return any(
        Path(path).is_relative_to(_OURS.with_name(name)) for name in ("workloads", "xstance")
    )


def _is_taken(module: str) -> bool:
    if module in _NEVER_THE_USERS or module in sys.stdlib_module_names:
        return True
    loaded = sys.modules.get(module)
    return "." in module or bool(loaded and is_a_library(getattr(loaded, "__file__", None)))


class _Loader(SourceFileLoader):
    """Compile the very text that is kept. Python's cached bytecode can miss a quick edit."""

    text = b""

    def get_code(self, fullname: str) -> CodeType:
        self.text = self.get_data(self.path)
        return compile(self.text, self.path, "exec", dont_inherit=True)


@dataclass
class _Finder:
    """An import hook that gives the user's modules to `_Loader`."""

    source: Source
    homes: Mapping[str, Path]  # of the top-level modules that come from a given folder
    loaded: list[str] = field(default_factory=list)

    @contextmanager
    def installed(self, folders: Sequence[Path]) -> Iterator[None]:
        # A notebook may have imported its own version of one of the modules.
        names = [name for name in sys.modules if _top_level(name) in self.homes]
        earlier = {name: sys.modules.pop(name) for name in names}
        path = list(sys.path)
        sys.path += map(str, folders)  # last, so that no file of the user's hides a library
        sys.meta_path.insert(0, self)
        importlib.invalidate_caches()
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            sys.path[:] = path
            sys.modules.update(earlier)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if home := self.homes.get(name):
            spec = PathFinder.find_spec(name, [str(home)])
        else:
            others = (
                each.find_spec(name, path, target) for each in sys.meta_path if each is not self
            )
            spec = next(filter(None, others), None)
        if spec and spec.origin and self._is_the_users(name, spec.origin):
            spec.loader = _Loader(name, spec.origin)
            self.loaded.append(name)
        return spec

    def import_with_its_imports(self, entry: str, folder: Path | None) -> None:
        """Imports inside functions are followed too, so that the copy is complete."""
        with users_traceback(f"importing the plug-in {entry}"):
            with chdir(self.homes.get(_top_level(entry)) or folder or "."):
                importlib.import_module(entry)
            waiting = [entry, *self.loaded]
            while waiting:
                name = waiting.pop()
                if name not in self.source.modules and self._keep(name):
                    waiting += self._imports_of(name)

    def _keep(self, name: str) -> bool:
        """Record a module and its text if it is the user's, and return whether it is."""
        if name not in sys.modules:
            with suppress(ImportError):  # an optional import, or a name that is no module
                if self._may_be_the_users(name):
                    importlib.import_module(name)
        module = sys.modules.get(name)
        if not (module and self._is_the_users(name, getattr(module, "__file__", None))):
            return False
        self.source.modules[name] = module
        text = getattr(module.__loader__, "text", None)
        self.source.texts[name] = self.source.path_of(name).read_bytes() if text is None else text
        return True

    def _imports_of(self, name: str) -> Iterator[str]:
        """Yield the module's parent package, and every name in its imports that may be a module."""
        yield name.rpartition(".")[0] or name
        package = self.source.modules[name].__package__ or ""
        for statement in ast.parse(self.source.texts[name]).body:
            if not is_main_block(statement):
                for module, member in imported_by(statement, package):
                    yield module
                    if member:
                        yield f"{module}.{member}"

    def _may_be_the_users(self, name: str) -> bool:
        """Decide by the top-level package, since looking for a submodule would import it."""
        top = _top_level(name)
        spec = sys.modules[top].__spec__ if top in sys.modules else find_spec(top)
        if spec and not spec.origin:  # a folder with no __init__.py
            return not all(map(is_a_library, spec.submodule_search_locations or ()))
        return bool(spec and self._is_the_users(top, spec.origin))

    def _is_the_users(self, name: str, file: str | None) -> bool:
        top = _top_level(name)
        if top in _NEVER_THE_USERS or not (file and file.endswith(".py")):
            return False
        plugins = {*self.homes, *map(_top_level, self.source.entries)}
        return top in plugins or not is_a_library(file)


def global_names(code: CodeType) -> Iterator[list[str]]:
    """Yield each global that the code reads, followed by any attributes that it takes from it."""
    instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    for place, each in enumerate(instructions):
        if each.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"):
            following = instructions[place + 1 :]
            chain = takewhile(lambda i: i.opname in ("LOAD_ATTR", "LOAD_METHOD"), following)
            yield [each.argval, *(attribute.argval for attribute in chain)]
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from global_names(constant)


def strings_reached_by(function: Callable[..., Any]) -> set[str]:
    """Return the strings in a live function, its defaults, and the user's globals that it reads."""
    found: set[str] = set()
    waiting: list[Any] = [function]
    seen = set()
    while waiting:
        if id(value := waiting.pop()) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, str):
            found.add(value)
        elif isinstance(value, CodeType):
            waiting += value.co_consts
        elif isinstance(value, tuple | frozenset | list):
            waiting += value
        elif callable(value) and isfunction(inner := unwrap(value)):
            if value is not function and is_a_library(inner.__code__.co_filename):
                continue
            waiting += [inner.__code__, inner.__defaults__, *(inner.__kwdefaults__ or {}).values()]
            waiting += [inner.__globals__.get(name) for name, *_ in global_names(inner.__code__)]
    return found
