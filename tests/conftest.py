import os
from pathlib import Path

import pytest

# ONNX Runtime, the peer in many tests, would report its use over the network.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

pytest.register_assert_rewrite("support")

import support  # noqa: E402
import tenspeed  # noqa: E402

# `make test-arm` and `make test-web` name these, once they have made the builds that they need.
collect_ignore = ["arm", "web"]


@pytest.fixture
def run_at_every_level():
    return support.run_at_every_level


@pytest.fixture(scope="session")
def build_folder():
    """The build that the module under test comes from: it lies in <build>/python/tenspeed."""
    return Path(tenspeed.__file__).parents[2]


@pytest.fixture(scope="session")
def clients_python(build_folder):
    """The interpreter that has requirements/clients.txt."""
    python = build_folder.parent / "clients/bin/python"
    assert python.exists(), "`make clients` installs what this test needs"
    return python
