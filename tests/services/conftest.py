import os
from unittest.mock import patch
from uuid import uuid4

import pytest

from orchestrator.storage import locate
from tests.support import services


@pytest.fixture(scope="package")
def s3_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("s3")
    with services.s3_server(folder) as (variables, process), patch.dict(os.environ, variables):
        yield variables, process


@pytest.fixture
def root(s3_server, tmp_path, monkeypatch):
    """An empty folder in the bucket, and an empty cache on this machine."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return locate(f"s3://{services.BUCKET}/{uuid4().hex[:8]}/my runs")
