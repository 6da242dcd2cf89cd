import re

import yaml

from tests.support.services import ROOT


def test_every_file_of_the_packages_goes_into_the_image():
    rules = (ROOT / "cluster/Dockerfile.dockerignore").read_text().splitlines()
    admitted = {path for rule in rules if rule.startswith("!") for path in ROOT.glob(rule[1:])}
    packages = {file.parent for file in ROOT.glob("*/__init__.py")}
    files = {path for package in packages for path in package.rglob("[!.]*.*")}
    assert ROOT / "orchestrator/reporting/report/page.html" in files
    assert {path for path in files - admitted if "__pycache__" not in path.parts} == set()


def test_a_container_is_given_its_gpus_their_driver_and_a_compiler():
    instructions = re.sub(r"#.*|\\\n", "", (ROOT / "cluster/Dockerfile").read_text()).splitlines()
    variables, packages = (
        {word for line in instructions if start in line for word in line.split()}
        for start in ("ENV ", "apt-get install")
    )
    assert {"NVIDIA_VISIBLE_DEVICES=all", "LD_LIBRARY_PATH=/usr/local/nvidia/lib64"} <= variables
    assert {"gcc", "libc6-dev"} <= packages
    docker = yaml.safe_load((ROOT / "cluster/aws.yaml").read_text())["docker"]
    assert "--env NVIDIA_VISIBLE_DEVICES=all" in docker["worker_run_options"]
