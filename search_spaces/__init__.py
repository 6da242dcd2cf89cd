"""The sweeps that ship with xstance, one YAML file each."""

from pathlib import Path


def shipped_sweeps() -> dict[str, Path]:
    """Their files, by name."""
    return dict(sorted((path.stem, path) for path in Path(__file__).parent.glob("*.yaml")))


def starter_files() -> list[Path]:
    """Return the files of the study that `xstance init` writes."""
    folder = Path(__file__).with_name("starter")
    return [folder / name for name in ("study.yaml", "idea.py", "test_idea.py")]
