"""The node tests of the ONNX standard, with their own tolerances."""

import fnmatch
from pathlib import Path

import numpy as np
import pytest
from node_cases import CASES, to_value

from support import Level, session


def read_exceptions():
    """Each line is a pattern of case names, the levels at which those fail, and the reason."""
    lines = Path(__file__).with_name("onnx_node_exceptions.txt").read_text().splitlines()
    return [line.split(maxsplit=2) for line in lines if line and not line.startswith("#")]


EXCEPTIONS = read_exceptions()
LEVELS = {"default": Level.ORT_ENABLE_ALL, "unoptimised": Level.ORT_DISABLE_ALL}


def expected_failure(case, level):
    for pattern, when, reason in EXCEPTIONS:
        if when in (level, "always", "mostly") and fnmatch.fnmatchcase(case.name, pattern):
            return pytest.mark.xfail(reason=reason, strict=when != "mostly")
    return None


def parameter(case, level):
    return pytest.param(case, LEVELS[level], id=f"{case.name}-{level}", marks=expected_failure(case, level) or ())


def assert_conforms(actual, expected, case):
    """With the tolerances of ONNX's own runner for floats, and none for other types."""
    if expected is None:
        assert actual is None
    elif isinstance(expected, list):
        assert isinstance(actual, list)
        for pair in zip(actual, expected, strict=True):
            assert_conforms(*pair, case)
    else:
        assert actual.shape == expected.shape
        assert actual.dtype == (object if expected.dtype.kind == "U" else expected.dtype)
        if "float" in expected.dtype.name:
            rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
            np.testing.assert_allclose(actual.astype(np.float64), expected.astype(np.float64), rtol, case.atol)
        else:
            np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(("case", "level"), [parameter(case, level) for case in CASES for level in LEVELS])
def test_node(case, level):
    names = [port.name for port in case.model.graph.input]
    loaded = session(case.model, level)
    for inputs, outputs in case.data_sets:
        feed = dict(zip(names, map(to_value, inputs), strict=True))
        assert_conforms(loaded.run(None, feed), to_value(list(outputs)), case)


def test_a_default_session_passes_99_percent_of_all_cases():
    """test_node skips no case, and requires that all but the listed ones pass."""
    assert sum(expected_failure(case, "default") is None for case in CASES) >= 0.99 * len(CASES)


def test_every_exception_names_a_case():
    for pattern, levels, _ in EXCEPTIONS:
        assert levels in ("always", "mostly", *LEVELS)
        assert fnmatch.filter((case.name for case in CASES), pattern)
