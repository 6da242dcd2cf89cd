"""Finding a Hugging Face encoder's files, by folder or by name."""

import hashlib
import json
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import pyarrow as pa

from workloads.errors import InputError, NotAtHandError, headline
from workloads.models.base import Pretrained

# Weights in other formats are pickles, which can run code when they are read.
_WEIGHTS = "model*.safetensors"
_INDEX = "model.safetensors.index.json"
_VOCABULARIES = ("vocab.*", "merges.txt", "*.model")
_WANTED = ["config.json", _WEIGHTS, "model*.index.json", "*token*.json", *_VOCABULARIES]


def locate_encoder(name: str, *, download: bool = True, code: bool = False) -> Path:
    """The encoder's folder. A cached copy wins over the Hub, so that keys stay put."""
    if Path(name).is_dir():
        return _whole(Path(name), name)
    from huggingface_hub import try_to_load_from_cache  # an LSTM's sweep need not wait for this
    from huggingface_hub.utils import validate_repo_id

    try:
        validate_repo_id(name)
    except ValueError:
        raise InputError(
            f"model.encoder: '{name}' is neither a folder nor the name of a Hugging Face model"
        ) from None
    config = try_to_load_from_cache(name, "config.json")
    if isinstance(config, str) and not _lacks(Path(config).parent):
        folder = Path(config).parent
        if not (code and download and _names_code(folder)) or code_files(folder):
            return folder
    if not download:
        raise NotAtHandError(f"the encoder '{name}' has not been downloaded yet")
    return _whole(_download(name, [*_WANTED, "*.py"] if code else _WANTED), name)


def describe_encoder(folder: Path, *, code: bool, stopwords: Sequence[str] = ()) -> Pretrained:
    """A user's own stopwords go with it, so that no worker needs their file."""
    digest = hashlib.sha256()
    for path in [*_files_in_use(folder), *(code_files(folder) if code else ())]:
        status = path.stat()
        digest.update(f"{path.name} {_sha256(path, status.st_size, status.st_mtime_ns)}\n".encode())
    digest.update(" ".join(stopwords).encode())
    revision = folder.name if folder.parent.name == "snapshots" else None
    table = pa.table({"word": stopwords}) if stopwords else None
    return Pretrained(digest.hexdigest(), revision, table, tuple(encoder_files(folder)))


def encoder_files(folder: Path) -> list[Path]:
    """All that a copy of the encoder needs."""
    return [*_matching(folder, *_WANTED), *code_files(folder)]


def code_files(folder: Path) -> list[Path]:
    return _matching(folder, "*.py") if _names_code(folder) else []


def _names_code(folder: Path) -> bool:
    return b'"auto_map"' in (folder / "config.json").read_bytes()


def _download(name: str, patterns: list[str]) -> Path:
    """The configuration comes last, so that an interrupted download never looks complete."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import RepositoryNotFoundError

    try:
        commit = Path(
            snapshot_download(name, allow_patterns=patterns, ignore_patterns="config.json")
        ).name
        return Path(snapshot_download(name, revision=commit, allow_patterns="config.json"))
    except Exception as error:  # the Hub's client raises its HTTP library's errors too
        kind = InputError if isinstance(error, RepositoryNotFoundError) else NotAtHandError
        raise kind(f"model.encoder: '{name}' {_explain(error)}") from error


def _explain(error: Exception) -> str:
    from huggingface_hub import constants
    from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

    log_in = "log in with `hf auth login`, or set HF_TOKEN"
    or_else = "or give the folder of a saved encoder."
    if isinstance(error, GatedRepoError):
        return f"is gated. Ask for access on its page on the Hugging Face Hub, and then {log_in}."
    if isinstance(error, RepositoryNotFoundError):
        return (
            "is not a folder, and the Hugging Face Hub shows no such model. If it is private, "
            f"{log_in}. Otherwise check the name, {or_else}"
        )
    if constants.HF_HUB_OFFLINE:
        return (
            "is not a folder, and HF_HUB_OFFLINE is set while the cache lacks some or all of it. "
            f"Check the name, unset that variable, {or_else}"
        )
    return (
        f"is not a folder, and the Hugging Face Hub did not supply it ({headline(error)}). "
        f"Run the command again to resume, {or_else}"
    )


def _whole(folder: Path, name: str) -> Path:
    if lacking := _lacks(folder):
        raise InputError(f"model.encoder: '{name}' has no {lacking}")
    return folder


def _lacks(folder: Path) -> str | None:
    needs = {
        "config.json": ["config.json"],
        "weights in safetensors format (model.safetensors)": [_WEIGHTS],
        "tokenizer (tokenizer.json)": ["tokenizer.json", *_VOCABULARIES],
    }
    absent = (need for need, patterns in needs.items() if not _matching(folder, *patterns))
    return next(absent, None) or _missing_shard(folder)


def _missing_shard(folder: Path) -> str | None:
    """Or the index that lists the shards, if that is missing or damaged."""
    if (folder / "model.safetensors").exists():
        return None
    try:
        shards = json.loads((folder / _INDEX).read_bytes())["weight_map"].values()
    except (FileNotFoundError, ValueError, KeyError):
        return f"model.safetensors, and no readable {_INDEX}"
    return min((shard for shard in shards if not (folder / shard).exists()), default=None)


def _files_in_use(folder: Path) -> list[Path]:
    tokenizer = _matching(folder, "tokenizer.json") or _matching(folder, *_VOCABULARIES)
    return [*_matching(folder, "config.json", "tokenizer_config.json", _WEIGHTS), *tokenizer]


def _matching(folder: Path, *patterns: str) -> list[Path]:
    return sorted({path for pattern in patterns for path in folder.glob(pattern)})


@lru_cache(maxsize=256)
def _sha256(path: Path, _size: int, _modified: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
