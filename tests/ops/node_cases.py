"""The node tests of the ONNX standard, as the installed onnx package generates them."""

import warnings

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # the generators overflow and divide by zero on purpose
    CASES = collect_testcases(None)


def to_value(data):
    if isinstance(data, onnx.TensorProto):
        return onnx.numpy_helper.to_array(data)
    if isinstance(data, list):
        return [to_value(item) for item in data]
    return None if data is None else np.asarray(data)
