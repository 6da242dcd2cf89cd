import os
from pathlib import Path

import pytest
import torch

from tests.support.commands import write_sweep, xstance
from tests.support.encoders import save_tiny_encoder
from workloads.datasets import DataSettings
from workloads.datasets.store import DataStore
from workloads.plugins import registration
from workloads.text.examples import Dataset, Split
from workloads.training.spec import TrialSpec

BESIDE_THE_CHECKOUT = Path(__file__).parents[2] / "shared"
WHOLE_COMMANDS = ("end_to_end", "compatibility", "services")

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # which Triton reads when it is imported


if "PYTEST_XDIST_WORKER" in os.environ:
    torch.set_num_threads(1)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep each file in one worker, and all that may start Ray in the same one, to run one Ray."""
    if "PYTEST_XDIST_WORKER" in os.environ:
        for item in items:
            whole_commands = item.path.parent.name in WHOLE_COMMANDS or "swept" in item.fixturenames
            item.add_marker(pytest.mark.xdist_group("ray" if whole_commands else item.path.stem))


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")


@pytest.fixture(autouse=True)
def _own_plugins_only(monkeypatch, tmp_path_factory):
    """Keep the notes of trust out of the user's home, and one test's plug-ins out of the next."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "state"))
    yield
    registration.load()


def _existing(path, variable):
    if not path.exists():
        pytest.skip(f"{path} is absent; set {variable} to the folder above it")
    return path.resolve()


@pytest.fixture(scope="session")
def real_vast():
    root = Path(os.environ.get("XSTANCE_DATA", BESIDE_THE_CHECKOUT / "data"))
    return DataStore(_existing(root / "vast", "XSTANCE_DATA").parent, download=False)


@pytest.fixture(scope="session")
def real_data():
    def load(name):
        root = Path(os.environ.get("XSTANCE_DATA", BESIDE_THE_CHECKOUT / "data"))
        store = DataStore(root, download=False)
        _existing(store.folder(name), "XSTANCE_DATA")
        return store.load(DataSettings(name=name))

    return load


@pytest.fixture(scope="session")
def real_file():
    root = Path(os.environ.get("XSTANCE_DATA", BESIDE_THE_CHECKOUT / "data"))
    return lambda name: _existing(root / name, "XSTANCE_DATA")


@pytest.fixture(scope="session")
def golden_maw():
    root = Path(os.environ.get("XSTANCE_GOLDEN", BESIDE_THE_CHECKOUT / "golden"))
    return _existing(root / "vast_test_maw_bert-base-uncased.jsonl", "XSTANCE_GOLDEN")


@pytest.fixture(scope="session")
def sample():
    return DataStore(Path("unused"), download=False).load(DataSettings(name="sample"))


@pytest.fixture(scope="session")
def encoder(tmp_path_factory, sample):
    """The folder of a two-layer BERT with random weights, whose vocabulary is the sample's."""
    return save_tiny_encoder(tmp_path_factory.mktemp("encoder") / "tiny", sample)


@pytest.fixture(scope="session")
def make_spec(encoder):
    base = {
        "data.name": "sample",
        "model.encoder": str(encoder),
        "train.epochs": 2,
        "train.learning_rate": 3e-3,
    }
    return lambda changes=None: TrialSpec.from_config(base | (changes or {}))


@pytest.fixture
def model(make_spec, sample):
    torch.manual_seed(0)
    return make_spec().model.build(sample).eval()


@pytest.fixture(scope="session")
def single(sample):
    """The sample as a task with one sequence and two classes."""
    splits = (
        Split.of(example._replace(topic=None) for example in split if example.label != "neutral")
        for split in sample.splits.values()
    )
    return Dataset(("con", "pro"), *splits)


@pytest.fixture(scope="session")
def make_lstm_spec():
    model = {"kind": "lstm", "vectors": None, "embedding_size": 12, "hidden_size": 16}
    base = {f"model.{name}": value for name, value in model.items()}
    base |= {"data.name": "sample", "model.embedding_sd": 1.0, "train.epochs": 3}
    return lambda changes=None: TrialSpec.from_config(base | (changes or {}))


@pytest.fixture(scope="session")
def make_lstm(make_lstm_spec, sample):
    def make(dataset=sample, **settings):
        torch.manual_seed(0)
        spec = make_lstm_spec({f"model.{name}": value for name, value in settings.items()})
        return spec.model.build(dataset).eval()

    return make


@pytest.fixture(params=["transformer", "lstm"])
def any_model(request, make_lstm):
    return make_lstm() if request.param == "lstm" else request.getfixturevalue("model")


@pytest.fixture(scope="session")
def swept(tmp_path_factory, encoder):
    """A whole sweep, run once with real Ray and real MLflow. Its folder's name is awkward."""
    folder = tmp_path_factory.mktemp("swept") / "my work é"
    folder.mkdir()
    write_sweep(
        folder / "first.yaml",
        encoder,
        epochs=6,  # with fewer, some of its trials have not learnt
        description="Two settings, two seeds.",
        grid={"prior.lambda": [0, 4096]},
        seeds=[0, 1],
        analyses=["rationale-loss", "faithfulness"],
        resources={"cpus": 1},
    )
    return xstance(folder, "sweep", "first.yaml", "--json")


@pytest.fixture(scope="session")
def pair(swept):
    """A trial without the prior and one with it. They share a seed, and so many predictions."""
    return [trial for trial in swept.trials if trial["name"].endswith("seed=0")]


@pytest.fixture(scope="session")
def mlflow_runs():
    """Reads an experiment of a workspace or an address: the client, and the runs by trial key."""
    os.environ |= {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
    from mlflow import MlflowClient

    def read(where, sweep):
        client = MlflowClient(where if isinstance(where, str) else f"sqlite:///{where}/mlflow.db")
        runs = client.search_runs([client.get_experiment_by_name(sweep).experiment_id])
        runs = [run for run in runs if "xstance.key" in run.data.tags]
        by_key = {run.data.tags["xstance.key"]: run for run in runs}
        assert len(by_key) == len(runs), "a trial has two runs"
        return client, by_key

    return read
