"""The node tests of the ONNX standard, as the installed onnx package generates them."""

import fnmatch
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

from support import Level, session


def read_exceptions():
    """Each line is an operator, or a pattern of case names, and then the reason."""
    lines = Path(__file__).with_name("onnx_node_exceptions.txt").read_text().splitlines()
    return dict(line.split(maxsplit=1) for line in lines if line and not line.startswith("#"))


def parameter(case, exceptions):
    operators = {name for node in case.model.graph.node for name in (node.op_type, node.domain)}
    for pattern, reason in exceptions.items():
        if pattern in operators:
            return pytest.param(case, id=case.name, marks=pytest.mark.skip(reason=reason))
        if fnmatch.fnmatchcase(case.name, pattern):
            return pytest.param(case, id=case.name, marks=pytest.mark.xfail(reason=reason, strict=True))
    return pytest.param(case, id=case.name)


def all_cases():
    exceptions = read_exceptions()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the generators overflow and divide by zero on purpose
        return [parameter(case, exceptions) for case in collect_testcases(None)]


def to_value(data):
    if isinstance(data, onnx.TensorProto):
        return onnx.numpy_helper.to_array(data)
    if isinstance(data, list):
        return [to_value(item) for item in data]
    return None if data is None else np.asarray(data)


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


@pytest.mark.parametrize("case", all_cases())
def test_node(case):
    names = [port.name for port in case.model.graph.input]
    for level in (Level.ORT_DISABLE_ALL, Level.ORT_ENABLE_ALL):
        loaded = session(case.model, level)
        for inputs, outputs in case.data_sets:
            feed = dict(zip(names, map(to_value, inputs), strict=True))
            assert_conforms(loaded.run(None, feed), to_value(list(outputs)), case)
