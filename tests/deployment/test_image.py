from tests.support.services import ROOT


def test_every_file_of_the_packages_goes_into_the_image():
    rules = (ROOT / "cluster/Dockerfile.dockerignore").read_text().splitlines()
    admitted = {path for rule in rules if rule.startswith("!") for path in ROOT.glob(rule[1:])}
    packages = {file.parent for file in ROOT.glob("*/__init__.py")}
    files = {path for package in packages for path in package.rglob("[!.]*.*")}
    assert ROOT / "orchestrator/reporting/report/page.html" in files
    assert {path for path in files - admitted if "__pycache__" not in path.parts} == set()
