import pytest

pytest.register_assert_rewrite("support")

import support  # noqa: E402


@pytest.fixture
def run_at_every_level():
    return support.run_at_every_level
