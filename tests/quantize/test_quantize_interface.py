"""ONNX Runtime's names and arguments, and what wrong ones get."""

import importlib
import inspect
import os
from enum import Enum

import numpy as np
import onnx
import pytest
from onnxruntime import quantization as peer
from quantizing import Reader, encoder, images, network, operators

from tenspeed.capi.onnxruntime_pybind11_state import InvalidArgument, NoSuchFile
from tenspeed.quantization import CalibrationMethod, QuantType, quantize_dynamic, quantize_static


def find(package, name):
    module, _, attribute = name.rpartition(".")
    return getattr(importlib.import_module(f"{package}.quantization.{module}"), attribute)


def positional_parameters(function):
    parameters = inspect.signature(function).parameters.values()
    defaults = {each.name: each.default for each in parameters if each.kind == each.POSITIONAL_OR_KEYWORD}
    return [(name, value.name if isinstance(value, Enum) else value) for name, value in defaults.items()]


@pytest.mark.parametrize(
    "name",
    [
        *(f"quantize.{name}" for name in ("quantize", "quantize_dynamic", "quantize_static")),
        *(f"quantize.{kind}QuantConfig" for kind in ("Dynamic", "Static")),
        "shape_inference.quant_pre_process",
    ],
)
def test_signatures(name):
    assert positional_parameters(find("tenspeed", name)) == positional_parameters(find("onnxruntime", name))


@pytest.mark.parametrize(
    "name",
    ["quant_utils.QuantType", "quant_utils.QuantFormat", "quant_utils.QuantizationMode", "calibrate.CalibrationMethod"],
)
def test_enumerations(name):
    ours, theirs = (
        [(str(member), member.value) for member in find(each, name)] for each in ("tenspeed", "onnxruntime")
    )
    assert ours == theirs


def test_element_types():
    assert [kind.tensor_type for kind in QuantType] == [kind.tensor_type for kind in peer.QuantType]


def test_every_kind_of_source_gives_the_same_file_in_silence(tmp_path, capfd):
    source, out = tmp_path / "source.onnx", tmp_path / "out.onnx"
    onnx.save(network(), source)
    results = set()
    for model in (network(), network().SerializeToString(), str(source), source):
        quantize_static(model, out, Reader(images(2)), activation_type=peer.QuantType.QUInt8)
        results.add(out.read_bytes())
    quantize_static(source, source, images(2), activation_type=QuantType.QUInt8)
    assert results == {source.read_bytes()}
    assert capfd.readouterr() == ("", "")


def test_a_reader_may_reuse_its_array(tmp_path):
    def refilled(array):
        for sample in images(3):
            array[:] = sample["x"]
            yield {"x": array}

    quantize_static(network(), tmp_path / "a.onnx", images(3))
    quantize_static(network(), tmp_path / "b.onnx", refilled(np.empty((1, 3, 12, 12), np.float32)))
    assert (tmp_path / "a.onnx").read_bytes() == (tmp_path / "b.onnx").read_bytes()


def test_progress_counts_each_task_to_its_end(out):
    steps = []
    method = CalibrationMethod.Entropy
    quantize_static(network(), out, images(3), calibrate_method=method, progress=lambda *step: steps.append(step))
    assert [step[1:] for step in steps if step[0] == "Calibrating"] == [(0, 3), (1, 3), (2, 3), (3, 3)]
    finished = [task for task, done, total in steps if done == total]
    assert finished == ["Calibrating", "Counting values", "Quantising", "Writing"]


def test_an_exception_from_the_listener_ends_the_work(out):
    def interrupt(task, done, total):
        if done == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        quantize_static(network(), out, images(3), progress=interrupt)
    assert not os.listdir(os.path.dirname(out))


def with_element(value):
    x = images(1)[0]["x"]
    x[0, 2, 5, 7] = value
    return {"x": x}


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        (with_element(np.nan), r"input 'x' must be finite, got nan at \[0,2,5,7\]"),
        (with_element(-np.inf), "input 'x' must be finite, got -inf"),
        ({"x": np.zeros((1, 12, 12, 3), np.float32)}, r"input 'x' must be float32 \[n,3,12,12\], got .*\[1,12,12,3\]"),
        ({"x": np.zeros((1, 3, 12, 12))}, "input 'x' must be float32 .* got float64"),
        ({"x": np.zeros((0, 3, 12, 12), np.float32)}, "input 'x' must hold something"),
        ({"x": "cat.jpg"}, "input 'x' must be float32"),
        ({"image": 0}, "there is no input 'image'; the inputs are 'x'"),
        ({}, "input 'x' must be float32 .* got nothing"),
    ],
)
def test_a_bad_sample_is_named(out, sample, message):
    with pytest.raises(InvalidArgument, match=f"^sample 2: {message}"):
        quantize_static(network(), out, [*images(2), sample])
    assert not os.path.exists(out)


def test_a_sample_that_fails_in_the_model_is_named(out):
    with pytest.raises(Exception, match=r"sample 1: .*'rows'"):
        quantize_static(encoder(), out, [{"ids": [[1]]}, {"ids": [[400]]}])


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"calibration_data_reader": Reader([])}, InvalidArgument, "sample 0 is missing"),
        ({"calibration_data_reader": None}, TypeError, "must be a CalibrationDataReader or a list, got NoneType"),
        ({"calibration_data_reader": [np.zeros(3)]}, TypeError, "sample 0 must be a dict"),
        ({"nodes_to_exclude": "stem"}, TypeError, "nodes_to_exclude must be a list of names"),
        ({"weight_type": QuantType.QFLOAT8E4M3FN}, ValueError, "weight_type must be QuantType.QInt8 or"),
        ({"weight_type": QuantType.QUInt8}, ValueError, "need signed weights"),
        ({"calibrate_method": CalibrationMethod.Distribution}, ValueError, "calibrate_method must be"),
        ({"extra_options": {"SmoothQuant": True}}, NotImplementedError, "got SmoothQuant=True"),
        ({"extra_options": {"QuantizeBias": False}}, NotImplementedError, "got QuantizeBias=False"),
        ({"extra_options": {"CalibPercentile": 101}}, ValueError, "at most 100, got 101"),
        ({"model_input": "missing.onnx"}, NoSuchFile, "missing.onnx"),
        ({"model_output": "missing/out.onnx", "calibration_data_reader": None}, NoSuchFile, "folder does not exist"),
    ],
)
def test_refusals(out, arguments, error, message):
    usual = {"model_input": network(), "model_output": out, "calibration_data_reader": images(1)}
    with pytest.raises(error, match=message):
        quantize_static(**usual | arguments)


def test_an_unknown_node_gets_a_warning_at_the_call(out):
    with pytest.warns(UserWarning, match=r"nodes_to_exclude names nodes that the model lacks: \['upp'\]") as caught:
        quantize_dynamic(encoder(), out, nodes_to_exclude=["upp", "down"], extra_options={"SmoothQuant": False})
    assert caught[0].filename == __file__
    assert operators(out)["MatMulInteger"] == 3
