"""What a shell offers after Tab. It must be quick, and never contacts a bucket."""

from glob import escape, glob
from os.path import expanduser  # pathlib's raises on a half-typed user name
from pathlib import Path

import typer

from search_spaces import shipped_sweeps


def sweeps(incomplete: str) -> list[str]:
    return [*shipped_sweeps(), *sorted(glob(f"{escape(incomplete.removesuffix('.'))}*.y*ml"))]  # noqa: PTH207


def profiles(context: typer.Context) -> list[str]:
    import yaml

    sweep = context.params.get("name") or context.params.get("sweep") or "".join(context.args[:1])
    try:
        document = yaml.safe_load(shipped_sweeps().get(sweep, _path(sweep)).read_bytes())
        return list(map(str, document["profiles"]))
    except Exception:  # whatever is wrong with the file, the command will say
        return []


def recorded_sweeps(context: typer.Context) -> list[str]:
    return sorted(path.name for path in _path(context.params["root"]).glob("sweeps/*"))


def _path(typed: str) -> Path:
    return Path(expanduser(typed))  # noqa: PTH111
