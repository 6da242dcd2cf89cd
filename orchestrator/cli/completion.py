"""What a shell offers after Tab. It must be quick, and never contacts a bucket."""

from pathlib import Path

import typer

from search_spaces import shipped_sweeps


def sweeps() -> list[str]:
    return [*shipped_sweeps(), *sorted(path.name for path in Path.cwd().glob("*.y*ml"))]


def profiles(context: typer.Context) -> list[str]:
    import yaml

    sweep = context.params.get("name") or next(iter(context.args), "")
    try:
        document = yaml.safe_load(shipped_sweeps().get(sweep, Path(sweep)).read_bytes())
        return list(map(str, document["profiles"]))
    except Exception:  # whatever is wrong with the file, the command will say
        return []


def recorded_sweeps(context: typer.Context) -> list[str]:
    workspace = Path(context.params["root"]).expanduser()
    return sorted(path.name for path in workspace.glob("sweeps/*"))
