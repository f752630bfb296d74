"""Each mistake gets the class of error that ONNX Runtime raises, with what was expected and what came."""

import numpy as np
import pytest

import tenspeed
from support import parse, session
from tenspeed.capi import onnxruntime_pybind11_state as errors

MODEL = parse("(float[batch,3] x) => (float[batch,3] y) { y = Neg(x) }")
GOOD = np.float32([[1, 2, 3]])


def assert_mentions(caught, words):
    for word in words:
        assert word in str(caught.value)


@pytest.mark.parametrize(
    ("names", "feed", "error", "words"),
    [
        (None, {}, ValueError, ["'x'", "float32 [batch,3]"]),
        (None, {"X": GOOD}, ValueError, ["'x'", "'X'"]),
        (None, {"x": GOOD, "extra": GOOD}, errors.InvalidArgument, ["extra"]),
        (None, {"x": GOOD.astype(np.float64)}, errors.InvalidArgument, ["'x'", "float32", "float64"]),
        (None, {"x": GOOD[0]}, errors.InvalidArgument, ["[batch,3]", "[3]"]),
        (None, {"x": GOOD[:, :2]}, errors.InvalidArgument, ["[batch,3]", "[1,2]"]),
        (None, {"x": None}, errors.InvalidArgument, ["'x'", "float32"]),
        (None, {"x": [[1, 2, 3], [4]]}, errors.InvalidArgument, ["'x'", "unequal"]),
        (None, {"x": [["1", "2", "3"]]}, errors.InvalidArgument, ["float32", "'1'"]),
        (None, {"x": [[1, None, 3]]}, errors.InvalidArgument, ["float32", "None"]),
        (None, {"x": GOOD.astype(object)}, errors.InvalidArgument, ["float32", "object"]),
        (None, {"x": np.zeros((1, 3), "datetime64[s]")}, errors.InvalidArgument, ["float32", "datetime64"]),
        (["z"], {"x": GOOD}, errors.InvalidArgument, ["'z'"]),
        ("y", {"x": GOOD}, TypeError, ["output_names", "str"]),
        ([0], {"x": GOOD}, TypeError, ["str", "int"]),
        (None, {0: GOOD}, TypeError, ["str", "int"]),
        (None, [GOOD], TypeError, ["input_feed", "list"]),
    ],
)
def test_a_bad_feed_is_explained_and_leaves_the_session_usable(names, feed, error, words):
    opened = session(MODEL)
    with pytest.raises(error) as caught:
        opened.run(names, feed)
    assert_mentions(caught, words)
    assert opened.run(None, {"x": GOOD})[0].tolist() == [[-1, -2, -3]]


@pytest.mark.parametrize(
    ("declared", "x", "words"),
    [
        ("int64[1]", [1.5], ["1.5"]),
        ("int64[1]", [float("nan")], ["nan"]),
        ("int64[1]", [2**63], [str(2**63)]),
        ("uint8[1]", [256], ["uint8", "256"]),
        ("uint64[1]", [-1], ["-1"]),
        ("bool[1]", [2], ["bool", "2"]),
        ("string[1]", [1], ["string", "int"]),
        ("seq(float[1])", GOOD, ["list", "ndarray"]),
        ("seq(float[1])", [np.float32([1]), np.int32([1])], ["float32", "int32"]),
        ("seq(float[1])", [np.int32([1])], ["float", "int32"]),
        ("map(int64, float)", {"a": 1}, ["int64", "'a'"]),
    ],
)
def test_values_that_do_not_fit_the_declared_type_are_refused(declared, x, words):
    with pytest.raises(errors.InvalidArgument) as caught:
        session(parse(f"({declared} x) => ({declared} x) {{}}")).run(None, {"x": x})
    assert_mentions(caught, words)


def test_a_missing_file(tmp_path):
    with pytest.raises(errors.NoSuchFile, match=r"absent\.onnx"):
        tenspeed.InferenceSession(tmp_path / "absent.onnx")


@pytest.mark.parametrize(
    ("content", "word"),
    [
        (b"", "empty"),
        (MODEL.SerializeToString()[:30], "cut"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0123\nsize 12\n", "LFS"),
    ],
)
def test_a_file_that_is_no_model(tmp_path, content, word):
    path = tmp_path / "model.onnx"
    path.write_bytes(content)
    with pytest.raises(errors.InvalidProtobuf) as caught:
        tenspeed.InferenceSession(path)
    assert word in str(caught.value).removeprefix(str(path))


def test_unknown_operators_are_listed_at_once():
    with pytest.raises(errors.NotImplemented) as caught:
        session(parse("(float[1] x) => (float[1] y) { t = Frobnicate(x)  y = Twiddle(t) }"))
    assert_mentions(caught, ["Frobnicate", "Twiddle"])


def test_names_that_are_not_utf8_can_be_used_and_printed():
    model = parse("(float[1] in_Q) => (float[1] out_Q) { out_Q = Neg(in_Q) }").SerializeToString()
    opened = session(model.replace(b"_Q", b"_\xff"))
    input_name, output_name = opened.get_inputs()[0].name, opened.get_outputs()[0].name
    assert opened.run([output_name], {input_name: [1]})[0].tolist() == [-1]
    assert opened.report()["nodes"][0]["op"] == "Neg"
    with pytest.raises(errors.InvalidArgument) as caught:
        opened.run(None, {input_name: [1, 2]})
    assert b"in_\\xff" in str(caught.value).encode()


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"path_or_bytes": MODEL}, TypeError),
        ({"path_or_bytes": "a\0b"}, ValueError),
        ({"sess_options": ["CPUExecutionProvider"]}, TypeError),
        ({"sess_options": tenspeed.SessionOptions(intra_op_num_threads=-1)}, ValueError),
        ({"sess_options": tenspeed.SessionOptions(graph_optimization_level=7)}, ValueError),
        ({"sess_options": tenspeed.SessionOptions(log_severity_level=5)}, ValueError),
        ({"providers": "CPUExecutionProvider"}, TypeError),
        ({"providers": [("CPUExecutionProvider", 1)]}, ValueError),
        ({"providers": ["CPUExecutionProvider"], "provider_options": [{}, {}]}, ValueError),
    ],
)
def test_bad_arguments(arguments, error):
    with pytest.raises(error):
        tenspeed.InferenceSession(**{"path_or_bytes": MODEL.SerializeToString()} | arguments)
