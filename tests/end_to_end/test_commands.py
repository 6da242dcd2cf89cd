import json
import re
import subprocess
import sys
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.support.commands import Command, free_port, write_sweep, xstance
from tests.support.vast_files import write_vast


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("prior.lamda=1", "did you mean 'prior.lambda'?"),
        ("model.encoder=nobody/no-such-encoder", "'nobody/no-such-encoder' is not a folder"),
        ("model.max_text_tokens=600", "takes at most 512"),
        ("data.name=vast", "vast_dev.csv, line 7"),
    ],
)
def test_bad_input_exits_2_with_one_message_and_no_work(tmp_path, encoder, setting, message):
    dev = write_vast(tmp_path / "data" / "vast") / "vast_dev.csv"
    dev.write_bytes(dev.read_bytes()[:-40])
    write_sweep(tmp_path / "s.yaml", encoder)
    command = xstance(tmp_path, "sweep", "s.yaml", "--set", setting, "--json", expected=2)
    (line,) = command.stderr.splitlines()
    assert message in line
    assert command.stdout == ""
    assert not (tmp_path / "runs").exists()


def test_a_dry_run_of_the_papers_sweep_downloads_nothing_and_points_to_the_profiles(tmp_path):
    command = xstance(tmp_path, "sweep", "lambda", "--dry-run", "--json", CUDA_VISIBLE_DEVICES="")
    assert len(command.trials) == 13 * 3
    assert {(trial["key"], trial["status"]) for trial in command.trials} == {(None, "planned")}
    assert "xstance sweep lambda --profile cpu" in command.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_very_long_cpu_sweep_says_what_it_would_cost(tmp_path, encoder):
    write_sweep(tmp_path / "s.yaml", encoder, profiles={"short": {"train.epochs": 1}})
    settings = ["--set", "train.epochs=100000", "--set", f"seeds={list(range(2000))}"]
    command = xstance(tmp_path, "sweep", "s.yaml", *settings, "--dry-run", CUDA_VISIBLE_DEVICES="")
    assert "With no GPU, this would take roughly" in command.stderr
    assert "xstance sweep s.yaml --profile short" in command.stderr
    assert re.search(r"Memory +roughly [\d.]+ GB a trial\n +Disk +[\d.]+ .B of w", command.stderr)


def test_list_shows_profiles_and_sizes(tmp_path):
    rows = [line.split()[:2] for line in xstance(tmp_path, "list").stdout.splitlines()]
    assert ["(none)", "39"] in rows
    assert ["cpu", "12"] in rows


def test_fetch_takes_files_that_are_in_place(tmp_path):
    write_vast(tmp_path / "data" / "vast")
    assert "19 train, 6 dev, 6 test" in xstance(tmp_path, "data", "fetch", "vast").stdout
    assert not (tmp_path / "refused.log").exists()


def test_fetch_goes_on_past_what_cannot_be_had(tmp_path):
    printed = xstance(tmp_path, "data", "fetch", "cnn", "sample", expected=2)
    assert "sample is ready" in printed.stdout
    assert "cnn.tar.gz" in printed.stderr


def test_status_and_ui_explain_an_empty_workspace(tmp_path):
    assert "no sweep has been run" in xstance(tmp_path, "status", expected=2).stderr
    assert "run a sweep first" in xstance(tmp_path, "ui", expected=2).stderr


@pytest.mark.parametrize("module", ["orchestrator.cli", "orchestrator.cli.display.summaries"])
def test_help_and_status_load_no_heavy_library(module):
    script = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"torch", "ray", "mlflow", "transformers", "sklearn", "pyarrow"} & set(loaded)


def test_ui_serves_the_workspace_on_loopback_only(swept):
    port = free_port()
    command = Command(swept.folder, ["ui", "--port", port])
    try:
        command.watch_until(lambda: f"http://127.0.0.1:{port}" in command.stdout)
        url = (
            f"http://127.0.0.1:{port}/api/2.0/mlflow/experiments/get-by-name?experiment_name=first"
        )
        assert json.load(build_opener(ProxyHandler({})).open(url))["experiment"]["name"] == "first"
        assert "not free" in xstance(swept.folder, "ui", "--port", port, expected=2).stderr
        assert any("mlflow.server" in title for title in command.survivors(seconds=0))
    finally:
        command.process.terminate()
    command.finish(143)
    assert {ip for _, ip in command.addresses} == {"127.0.0.1"}
    assert not (swept.folder / "refused.log").exists()
    assert command.survivors() == []
