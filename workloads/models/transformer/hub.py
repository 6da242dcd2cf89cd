"""Find, download and hash a Hugging Face encoder's files, given a folder or a name."""

import hashlib
import json
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import pyarrow as pa

from workloads.errors import InputError, NotDownloadedError, headline
from workloads.models.base import Pretrained

# Weights in other formats are pickles, which can run code when they are read.
_WEIGHTS = "model*.safetensors"
_INDEX = "model.safetensors.index.json"
_VOCABULARIES = ("vocab.*", "merges.txt", "*.model")
_WANTED = ["config.json", _WEIGHTS, "model*.index.json", "*token*.json", *_VOCABULARIES]


def locate_encoder(name: str, *, download: bool = True, code: bool = False) -> Path:
    """Return the encoder's folder. A cached copy is preferred, so that keys do not change."""
    if Path(name).is_dir():
        return _require_complete(Path(name), name)
    from huggingface_hub import try_to_load_from_cache  # slow, and an LSTM sweep needs none of it
    from huggingface_hub.utils import validate_repo_id

    try:
        validate_repo_id(name)
    except ValueError:
        raise InputError(
            f"model.encoder: '{name}' is neither a folder nor the name of a Hugging Face model"
        ) from None
    config = try_to_load_from_cache(name, "config.json")
    if isinstance(config, str) and not _missing_file(Path(config).parent):
        folder = Path(config).parent
        if not (code and download and _has_own_code(folder)) or code_files(folder):
            return folder
    if not download:
        raise NotDownloadedError(f"the encoder '{name}' has not been downloaded yet")
    return _require_complete(_download(name, [*_WANTED, "*.py"] if code else _WANTED), name)


def describe_encoder(folder: Path, *, code: bool, stopwords: Sequence[str] = ()) -> Pretrained:
    """Hash the encoder's files. Custom stopwords are included, so no worker needs their file."""
    digest = hashlib.sha256()
    model = _matching(folder, "config.json", "tokenizer_config.json", _WEIGHTS)
    tokenizer = _matching(folder, "tokenizer.json") or _matching(folder, *_VOCABULARIES)
    for path in [*model, *tokenizer, *(code_files(folder) if code else ())]:
        status = path.stat()
        digest.update(f"{path.name} {_sha256(path, status.st_size, status.st_mtime_ns)}\n".encode())
    digest.update(" ".join(stopwords).encode())
    revision = folder.name if folder.parent.name == "snapshots" else None
    table = pa.table({"word": stopwords}) if stopwords else None
    return Pretrained(digest.hexdigest(), revision, table, tuple(encoder_files(folder)))


def encoder_files(folder: Path) -> list[Path]:
    """Return all the files that a copy of the encoder needs."""
    return [*_matching(folder, *_WANTED), *code_files(folder)]


def code_files(folder: Path) -> list[Path]:
    return _matching(folder, "*.py") if _has_own_code(folder) else []


def _has_own_code(folder: Path) -> bool:
    return b'"auto_map"' in (folder / "config.json").read_bytes()


def _download(name: str, patterns: list[str]) -> Path:
    """Fetch config.json last, so that an interrupted download never looks complete."""
    from huggingface_hub import constants, snapshot_download
    from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

    log_in = "log in with `hf auth login`, or set HF_TOKEN"
    or_else = "or give the folder of a saved encoder."
    try:
        snapshot = snapshot_download(name, allow_patterns=patterns, ignore_patterns="config.json")
        commit = Path(snapshot).name
        return Path(snapshot_download(name, revision=commit, allow_patterns="config.json"))
    except GatedRepoError as error:
        raise InputError(
            f"model.encoder: '{name}' is gated. Ask for access on its page on the Hugging Face "
            f"Hub, and then {log_in}."
        ) from error
    except RepositoryNotFoundError as error:
        raise InputError(
            f"model.encoder: '{name}' is not a folder, and the Hugging Face Hub shows no such "
            f"model. If it is private, {log_in}. Otherwise check the name, {or_else}"
        ) from error
    except Exception as error:  # the Hub's client raises its HTTP library's errors too
        why = (
            "HF_HUB_OFFLINE is set while the cache lacks some or all of it. Check the name, unset "
            "that variable"
            if constants.HF_HUB_OFFLINE
            else f"the Hugging Face Hub did not supply it ({headline(error)}). Run the command "
            "again to resume"
        )
        message = f"model.encoder: '{name}' is not a folder, and {why}, {or_else}"
        raise NotDownloadedError(message) from error


def _require_complete(folder: Path, name: str) -> Path:
    if missing := _missing_file(folder):
        raise InputError(f"model.encoder: '{name}' has no {missing}")
    return folder


def _missing_file(folder: Path) -> str | None:
    """Name the first file that the encoder needs and the folder lacks, if any."""
    needs = {
        "config.json": ["config.json"],
        "weights in safetensors format (model.safetensors)": [_WEIGHTS],
        "tokenizer (tokenizer.json)": ["tokenizer.json", *_VOCABULARIES],
    }
    for need, patterns in needs.items():
        if not _matching(folder, *patterns):
            return need
    if (folder / "model.safetensors").exists():
        return None
    try:
        shards = json.loads((folder / _INDEX).read_bytes())["weight_map"].values()
    except (FileNotFoundError, ValueError, KeyError):
        return f"model.safetensors, and no readable {_INDEX}"
    return min((shard for shard in shards if not (folder / shard).exists()), default=None)


def _matching(folder: Path, *patterns: str) -> list[Path]:
    return sorted({path for pattern in patterns for path in folder.glob(pattern)})


@lru_cache(maxsize=256)
def _sha256(path: Path, _size: int, _modified: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
