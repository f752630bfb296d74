from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

import support  # noqa: E402
import tenspeed  # noqa: E402


@pytest.fixture
def run_at_every_level():
    return support.run_at_every_level


@pytest.fixture(scope="session")
def build_folder():
    """The build that the module under test comes from: it lies in <build>/python/tenspeed."""
    return Path(tenspeed.__file__).parents[2]
