"""Find, download and hash a Hugging Face model's files, given a folder or a name."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa
from safetensors import SafetensorError, safe_open

from workloads.errors import InputError, NotDownloadedError, headline
from workloads.models.base import Pretrained

ADAPTER_CONFIG, ADAPTER_WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
# Weights in other formats are pickles, which can run code when they are read.
WEIGHTS = "model*.safetensors"
_INDEX = "model.safetensors.index.json"
_VOCABULARIES = ("vocab.*", "merges.txt", "*.model")
_CHAT_TEMPLATE = "chat_template.jinja"
TOKENIZER_FILES = ("*token*.json", *_VOCABULARIES, _CHAT_TEMPLATE)
_CONFIGS = ["config.json", ADAPTER_CONFIG]
_WANTED = [*_CONFIGS, WEIGHTS, ADAPTER_WEIGHTS, "model*.index.json", *TOKENIZER_FILES]
_OUTPUT_LAYERS = (".classifier.weight", ".classifier.out_proj.weight", ".score.weight")


def locate_files(
    name: str, *, download: bool = True, code: bool = False, revision: str | None = None
) -> list[Path]:
    """Return all that a copy of the model needs. An adapter's files include its base model's."""
    folder = locate_encoder(name, download=download, code=code, revision=revision)
    if not _is_adapter_alone(folder):
        return files_in(folder)
    adapter = read_config(folder / ADAPTER_CONFIG)
    if not isinstance(base := adapter.get("base_model_name_or_path"), str) or not base:
        raise InputError(f"model.encoder: the adapter '{name}' does not name its base model")
    try:
        revision = adapter.get("revision")
        base_folder = locate_encoder(base, download=download, code=code, revision=revision)
    except InputError as error:
        raise type(error)(f"{error} (It is the base model of the adapter '{name}'.)") from None
    if (base_folder / ADAPTER_CONFIG).exists():
        raise InputError(f"model.encoder: the base model of the adapter '{name}' has one too")
    own, inherited = files_in(folder), files_in(base_folder)
    if matching(own, "tokenizer.json", *_VOCABULARIES):
        inherited = [each for each in inherited if not matching([each], *TOKENIZER_FILES)]
    return list({path.name: path for path in (*inherited, *own)}.values())


def locate_encoder(
    name: str, *, download: bool = True, code: bool = False, revision: str | None = None
) -> Path:
    """Return the model's folder. A cached copy is preferred, so that keys do not change."""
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
    for config in (try_to_load_from_cache(name, each, revision=revision) for each in _CONFIGS):
        if not isinstance(config, str) or _missing_file(folder := Path(config).parent):
            continue
        lacks_its_code = code and _has_own_code(folder) and not code_files(folder)
        if not (lacks_its_code and download):
            return folder
    if not download:
        raise NotDownloadedError(f"the encoder '{name}' has not been downloaded yet")
    patterns = [*_WANTED, "*.py"] if code else _WANTED
    return _require_complete(_download(name, patterns, revision), name)


def describe(files: Sequence[Path], *, code: bool, stopwords: Sequence[str] = ()) -> Pretrained:
    """Hash a model's files. Custom stopwords are included, so no worker needs their file."""
    digest = hashlib.sha256()
    model = matching(files, "config.json", "tokenizer_config.json", WEIGHTS)
    tokenizer = matching(files, "tokenizer.json") or matching(files, *_VOCABULARIES)
    others = matching(files, ADAPTER_CONFIG, ADAPTER_WEIGHTS, _CHAT_TEMPLATE)
    sources = matching(files, "*.py") if code else []
    for path in [*model, *tokenizer, *sources, *others]:
        status = path.stat()
        digest.update(f"{path.name} {_sha256(path, status.st_size, status.st_mtime_ns)}\n".encode())
    digest.update(" ".join(stopwords).encode())
    on_the_hub = all(path.parent.parent.name == "snapshots" for path in files)
    revision = matching(files, *_CONFIGS)[0].parent.name if on_the_hub else None
    table = pa.table({"word": stopwords}) if stopwords else None
    return Pretrained(digest.hexdigest(), revision, table, tuple(files))


def read_config(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise _damaged(path, error) from None


def config_among(files: Sequence[Path], name: str = "config.json") -> dict[str, Any]:
    return next(map(read_config, matching(files, name)), {})


def is_a_classifier(files: Sequence[Path]) -> bool:
    names = config_among(files).get("architectures") or ()
    adapted = config_among(files, ADAPTER_CONFIG).get("task_type") == "SEQ_CLS"
    return adapted or any(str(name).endswith("ForSequenceClassification") for name in names)


def adapter_shapes(files: Sequence[Path]) -> dict[str, list[int]]:
    """Return the shape of each tensor in the adapter, if there is one."""
    for path in matching(files, ADAPTER_WEIGHTS):
        try:
            with safe_open(path, "numpy") as file:
                return {key: file.get_slice(key).get_shape() for key in file.keys()}  # noqa: SIM118
        except SafetensorError as error:
            raise _damaged(path, error) from None
    return {}


def adapter_outputs(files: Sequence[Path]) -> int | None:
    """Return how many classes an adapter's head has. Its config does not say."""
    shapes = adapter_shapes(files).items()
    return next((shape[0] for key, shape in shapes if key.endswith(_OUTPUT_LAYERS)), None)


def files_in(folder: Path) -> list[Path]:
    return [*matching(folder.iterdir(), *_WANTED), *code_files(folder)]


def matching(files: Iterable[Path], *patterns: str) -> list[Path]:
    found = (path for path in files if any(fnmatchcase(path.name, each) for each in patterns))
    return sorted(found, key=lambda path: path.name)


def code_files(folder: Path) -> list[Path]:
    return matching(folder.iterdir(), "*.py") if _has_own_code(folder) else []


def _damaged(path: Path, error: Exception) -> InputError:
    return InputError(f"model.encoder: {path} is damaged ({headline(error)})")


def _has_own_code(folder: Path) -> bool:
    return any(b'"auto_map"' in path.read_bytes() for path in folder.glob("config.json"))


def _is_adapter_alone(folder: Path) -> bool:
    return (folder / ADAPTER_CONFIG).exists() and not any(folder.glob(WEIGHTS))


def _download(name: str, patterns: list[str], revision: str | None) -> Path:
    """Fetch the configs last, so that an interrupted download never looks complete."""
    from huggingface_hub import constants, snapshot_download
    from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

    log_in = "log in with `hf auth login`, or set HF_TOKEN"
    or_else = "or give the folder of a saved encoder."
    try:
        snapshot = snapshot_download(
            name, revision=revision, allow_patterns=patterns, ignore_patterns=[*_CONFIGS, "*/*"]
        )
        return Path(snapshot_download(name, revision=Path(snapshot).name, allow_patterns=_CONFIGS))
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
    if (folder / ADAPTER_CONFIG).exists() and not (folder / ADAPTER_WEIGHTS).exists():
        return f"adapter weights in safetensors format ({ADAPTER_WEIGHTS})"
    if _is_adapter_alone(folder):
        return None
    needs = {
        "config.json": ["config.json"],
        "weights in safetensors format (model.safetensors)": [WEIGHTS],
        "tokenizer (tokenizer.json)": ["tokenizer.json", *_VOCABULARIES],
    }
    for need, patterns in needs.items():
        if not matching(folder.iterdir(), *patterns):
            return need
    if (folder / "model.safetensors").exists():
        return None
    try:
        shards = json.loads((folder / _INDEX).read_bytes())["weight_map"].values()
    except (FileNotFoundError, ValueError, KeyError):
        return f"model.safetensors, and no readable {_INDEX}"
    return min((shard for shard in shards if not (folder / shard).exists()), default=None)


@lru_cache(maxsize=256)
def _sha256(path: Path, _size: int, _modified: int) -> str:
    """Hash a file. Its size and time are only for the cache, to notice a change."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
