""".ort files that ONNX Runtime's converter wrote, and ours in ONNX Runtime."""

import random
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnxruntime.tools.convert_onnx_models_to_ort import OptimizationStyle, convert_onnx_models_to_ort

from support import Level, assert_same, ort_session, parse, run_at_every_level, session
from tenspeed._errors import EngineFailure
from tenspeed.capi import onnxruntime_pybind11_state as errors


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def network():
    """ONNX Runtime fuses most of it into operators of its own."""
    model = parse(
        """(float[batch,8,?,6] x, float[4] bias) => (float[batch,4] y) {
            c = Conv<pads=[1,1,1,1]>(x, kernel)  r = Relu(c)  p = GlobalAveragePool(r)  f = Flatten(p)
            m = MatMul(f, w)  a = Add(m, bias)  s = Sigmoid(a)  g = Mul(a, s)  h = HardSwish(g)
            i = Mish(h)  j = Swish<alpha=2.0>(i)  y = Clip(j, , most)
        }""",
        opset=24,
        kernel=noise(16, 8, 3, 3),
        w=noise(16, 4),
        bias=noise(4),
        most=np.float32(9),
    )
    model.producer_name, model.model_version, model.doc_string = "tests", 7, "about"
    helper.set_model_props(model, {"labels": "a,b"})
    return model, {"x": noise(2, 8, 5, 6)}


def control_flow():
    model = parse(
        """(float[3] x, int64 n, bool flag) => (float[3] y, float[?,3] all) {
            y, all = Loop(n, , x) <body = g (int64 i, bool go, float[3] v) => (bool on, float[3] next, float[3] each) {
                on = Identity(go)  each = Neg(v)
                next = If(flag) <then_branch = t () => (float[3] a) { a = Add(v, x) },
                                 else_branch = e () => (float[3] b) { b = Mul(v, w) }>
            }>
        }""",
        w=noise(3),
    )
    return model, {"x": noise(3), "n": np.array(3), "flag": np.array(False)}


def classifier():
    model = parse(
        """(float[n,2] x, seq(int64) more) => (string[n] label, seq(map(string, float)) chances, string[2] names,
                                                int64 count) {
            label, scores = ai.onnx.ml.LinearClassifier<coefficients=[1.0, 2.0, -1.0, 0.5], intercepts=[0.0, 1.0],
                                                        classlabels_strings=["a", "b"]>(x)
            chances = ai.onnx.ml.ZipMap<classlabels_strings=["a", "b"]>(scores)
            names = Identity(words)  count = SequenceLength(more)
        }""",
        words=np.array(["", "é"], object),
    )
    return model, {"x": np.float32([[1, 2], [-3, 0.5], [0, 8]]), "more": [np.array(1)]}


def sparse():
    model = parse("(float[2,3] x) => (float[2,3] y) { y = Add(x, w) }")
    parts = numpy_helper.from_array(np.float32([1, 2]), "w"), numpy_helper.from_array(np.int64([1, 5]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 3]))
    return model, {"x": noise(2, 3)}


MODELS = [network, control_flow, classifier, sparse]


def described(opened):
    ports = opened.get_inputs(), opened.get_overridable_initializers(), opened.get_outputs()
    about = opened.get_modelmeta()
    version = 0 if about.version == 2**63 - 1 else about.version  # ONNX Runtime's number for none
    metadata = about.producer_name, version, about.description, about.custom_metadata_map
    return [[(port.name, port.type) for port in each] for each in ports], ports[0][0].shape, metadata


def converted(model, folder, style="Fixed"):
    onnx.save(model, folder / "model.onnx")
    convert_onnx_models_to_ort(folder / "model.onnx", optimization_styles=[OptimizationStyle[style]])
    [path] = folder.glob("*.ort")
    return path


@pytest.mark.parametrize("style", ["Fixed", "Runtime"])
@pytest.mark.parametrize("make", MODELS)
def test_the_converters_files_run_from_a_path_and_from_bytes(make, style, tmp_path):
    model, feed = make()
    path, peer = converted(model, tmp_path, style), ort_session(model)
    assert described(session(path)) == described(peer)
    expected = peer.run(None, feed)
    assert_same(run_at_every_level(path, feed), expected if len(expected) > 1 else expected[0])
    assert_same(session(path.read_bytes()).run(None, feed), expected)


def test_a_session_needs_the_file_no_longer_and_can_be_cached(tmp_path):
    model, feed = network()
    path = converted(model, tmp_path)
    sessions = [session(path, config={"tenspeed.cache_dir": str(tmp_path / "cache")}) for _ in range(2)]
    sessions.append(session(path, Level.ORT_DISABLE_ALL, config={"tenspeed.plain_kernels": "1"}))
    assert [opened.report()["cache"]["status"] for opened in sessions] == ["miss", "hit", "off"]
    path.write_bytes(b"")
    for opened in sessions:
        assert_same(opened.run(None, feed), ort_session(model).run(None, feed))


@pytest.mark.parametrize("level", [Level.ORT_DISABLE_ALL, Level.ORT_ENABLE_ALL])
@pytest.mark.parametrize("make", MODELS)
def test_onnx_runtime_runs_our_files(make, level, tmp_path):
    model, feed = make()
    path = str(tmp_path / "model.ort")
    writer, peer = session(model, level, save_to=path), ort_session(model)
    assert Path(path).read_bytes()[4:8] == b"ORTM"
    for opened in (writer, ort_session(path), session(path)):
        assert described(opened) == described(peer)
        assert_same(opened.run(None, feed), peer.run(None, feed))


@pytest.mark.parametrize(("name", "entry", "is_ort"), [("a.bin", "ORT", True), ("a.ort", "ONNX", False)])
def test_a_config_entry_chooses_the_format(name, entry, is_ort, tmp_path):
    session(sparse()[0], config={"session.save_model_format": entry}, save_to=tmp_path / name)
    assert ((tmp_path / name).read_bytes()[4:8] == b"ORTM") == is_ort


def test_what_the_format_cannot_hold_is_refused_and_leaves_no_file(tmp_path):
    model = parse("(optional(float[2]) x) => (bool y) { y = OptionalHasElement(x) }")
    with pytest.raises(errors.NotImplemented, match=r"value 'x': an \.ort file needs .* got an optional"):
        session(model, save_to=tmp_path / "model.ort")
    assert not list(tmp_path.iterdir())


def test_onnx_whose_producer_looks_like_the_identifier():
    model, feed = sparse()
    model.producer_name = "ORTModule"
    assert model.SerializeToString()[4:8] == b"ORTM"
    assert_same(session(model).run(None, feed)[0], feed["x"] + np.float32([[0, 1, 0], [0, 0, 2]]))


@pytest.mark.parametrize("make", [control_flow, classifier])
def test_damaged_files_load_or_are_refused(make, tmp_path):
    whole = converted(make()[0], tmp_path).read_bytes()
    for length in (8, 40, len(whole) // 2, len(whole) - 8):
        with pytest.raises(errors.InvalidProtobuf, match=r"the \.ort file is cut off or damaged"):
            session(whole[:length])
    with pytest.raises(errors.NotImplemented, match="version 1 to 6, got version '7'"):
        session(whole.replace(b"\1\0\0\0006\0", b"\1\0\0\0007\0"))
    dice, refusals = random.Random(0), 0
    for _ in range(1500):
        damaged = bytearray(whole)
        for _ in range(3):
            damaged[dice.randrange(len(whole))] = dice.choice([0, 1, 4, 0xFF, dice.randrange(256)])
        try:
            session(bytes(damaged))
        except EngineFailure:
            refusals += 1
    assert 0 < refusals < 1500
