import os
from unittest.mock import patch

import pytest

from tests.support import network, services


@pytest.fixture(scope="package")
def s3(tmp_path_factory):
    with (
        network.bridge(),
        services.s3_server(tmp_path_factory.mktemp("s3"), network.LAPTOP) as (variables, _),
        patch.dict(os.environ, variables),
    ):
        yield variables
