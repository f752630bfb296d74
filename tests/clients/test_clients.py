"""Libraries from PyPI, unchanged, give on the alias what they give on ONNX Runtime."""

import pytest

from bench.clients.compare import compare, largest_error
from bench.clients.programs import PROGRAMS
from support import TOLERANCES

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("clients")


@pytest.mark.parametrize("name", PROGRAMS)
def test_client(clients_python, folder, name):
    ours, theirs = compare(clients_python, name, folder, turns=1)
    assert theirs.results and all(result.size for result in theirs.results.values())
    assert largest_error(ours, theirs) <= TOLERANCES["float32"]
