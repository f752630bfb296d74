"""Builds small models from text, and runs them in Tenspeed and in ONNX Runtime."""

import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

import tenspeed

ROOT = Path(__file__).parents[1]

Level = tenspeed.GraphOptimizationLevel
LEVELS = [Level.ORT_DISABLE_ALL, Level.ORT_ENABLE_BASIC, Level.ORT_ENABLE_EXTENDED, Level.ORT_ENABLE_ALL]

OTHER_DOMAINS = {"ai.onnx.ml": 3, "com.microsoft": 1}


def parse(text, /, opset=21, **initializers):
    """A model from ONNX's text syntax, such as "(float[3] x) => (float[3] y) { y = Add(x, w) }" with w=an array.

    Text that starts with its own header, "<ir_version: ...>", is a whole model, and `opset` is ignored.
    """
    text = text.strip()
    if not text.startswith("<"):
        opsets = {"": opset} | {domain: version for domain, version in OTHER_DOMAINS.items() if f"{domain}." in text}
        imports = ", ".join(f'"{domain}": {version}' for domain, version in opsets.items())
        ir_version = max(8, onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", opset)], True))
        name = "model " if text.startswith("(") else ""
        text = f"<ir_version: {ir_version}, opset_import: [{imports}]> {name}{text}"
    model = onnx.parser.parse_model(text)
    for name, value in initializers.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return model


def call(*command, **options):
    """What a program prints to stdout. It must succeed."""
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def _source(model):
    return model.SerializeToString() if isinstance(model, onnx.ModelProto) else model


def _unwrap(outputs):
    return outputs[0] if len(outputs) == 1 else outputs


def session(model, level=Level.ORT_ENABLE_ALL, threads=0, config=None, providers=None, save_to=""):
    """A Tenspeed session for a ModelProto, bytes or a path."""
    options = tenspeed.SessionOptions()
    options.graph_optimization_level = level
    options.intra_op_num_threads = threads
    options.optimized_model_filepath = save_to
    for key, value in (config or {}).items():
        options.add_session_config_entry(key, value)
    return tenspeed.InferenceSession(_source(model), options, providers)


def run_at_every_level(model, feed=None, /, **named_feed):
    """Asserts that the levels agree. Returns the highest one's output, or a list if the model has several."""
    feed = {**(feed or {}), **named_feed}
    plain, *optimised = (session(model, level).run(None, feed) for level in LEVELS)
    for level, outputs in zip(LEVELS[1:], optimised, strict=True):
        assert_same(outputs, plain, where=f"{level.name} against {LEVELS[0].name}")
    return _unwrap(optimised[-1])


def ort_session(model):
    """An ONNX Runtime session without its optimiser."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(_source(model), options, ["CPUExecutionProvider"])


def run_in_ort(model, feed=None, /, **named_feed):
    """ONNX Runtime's output without its optimiser, or a list if the model has several."""
    return _unwrap(ort_session(model).run(None, {**(feed or {}), **named_feed}))


def relative_l2(actual, expected):
    """The length of the difference over the length of `expected`, or over 1 if that is all zeros."""
    wide = np.complex128 if np.iscomplexobj(expected) else np.float64
    actual, expected = np.asarray(actual).astype(wide), np.asarray(expected).astype(wide)
    assert actual.shape == expected.shape
    return float(np.linalg.norm((actual - expected).ravel()) / (np.linalg.norm(expected.ravel()) or 1))


# The relative L2 error that reordered arithmetic may cause. Every other type must match exactly.
TOLERANCES = {
    "float64": 1e-10,
    "complex128": 1e-10,
    "float32": 1e-4,
    "complex64": 1e-4,
    "float16": 4e-3,
    "bfloat16": 3e-2,
}


def assert_same(actual, expected, where=""):
    """Compares arrays, lists of them, dicts or None: types and shapes exactly, floats within TOLERANCES."""
    if isinstance(expected, list):
        assert isinstance(actual, list) and len(actual) == len(expected), where
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            assert_same(*pair, where=f"{where} [{index}]")
    elif isinstance(expected, dict):
        assert list(actual) == list(expected), where
        assert_same(*(np.array(list(each.values())) for each in (actual, expected)), where=where)
    elif expected is None:
        assert actual is None, where
    else:
        _assert_same_array(actual, expected, where)


def _assert_same_array(actual, expected, where):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), where
    name = expected.dtype.name
    if "float" in name:
        actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    if name not in TOLERANCES:
        np.testing.assert_array_equal(actual, expected, err_msg=where)
        return
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(actual[~finite], expected[~finite], err_msg=where)
    assert relative_l2(actual[finite], expected[finite]) <= TOLERANCES[name], where
