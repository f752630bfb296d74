import sys

import pytest
from emulated import Engine

from support import ROOT

sys.path.append(str(ROOT / "tests/ops"))


@pytest.fixture(scope="session", params=["cortex-a53", "max"])
def cpu(request):
    """The oldest Arm64 core, and one with all that QEMU knows."""
    return request.param


@pytest.fixture(scope="session")
def engine(cpu):
    with Engine(cpu) as started:
        yield started
