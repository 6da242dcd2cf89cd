"""The sweeps that ship with xstance, one YAML file each."""

from pathlib import Path


def shipped_sweeps() -> dict[str, Path]:
    """Their files, by name."""
    return dict(sorted((path.stem, path) for path in Path(__file__).parent.glob("*.yaml")))
