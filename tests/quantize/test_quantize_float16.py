import numpy as np
import onnx
import pytest
from quantizing import constants, encoder, error_of, images, named, network, normal, operators, product, texts

from support import parse, relative_l2, run_in_ort, session
from tenspeed.capi.onnxruntime_pybind11_state import InvalidArgument
from tenspeed.quantization import convert_float_to_float16, quantize_float16


def nodes_in_float32(path):
    graph = onnx.shape_inference.infer_shapes(onnx.load(path)).graph
    types = {value.name: value.type.tensor_type.elem_type for value in [*graph.value_info, *graph.output]}
    return [n.name for n in graph.node if n.op_type != "Cast" and types[n.output[0]] == onnx.TensorProto.FLOAT]


@pytest.mark.parametrize(("model", "feeds"), [(network(), images(2)), (encoder(), texts(2))], ids=["cnn", "encoder"])
def test_all_but_the_ports_becomes_float16(out, model, feeds):
    quantize_float16(model, out, feeds, keep_io_types=True)
    assert nodes_in_float32(out) == []
    assert {array.dtype.name for array in constants(out).values()} == {"float16"}
    assert 0 < error_of(out, model, feeds) < 3e-3


@pytest.mark.parametrize(("kept", "types"), [(False, "ee"), (["x"], "fe"), (["y"], "ef"), (True, "ff")])
def test_keep_io_types(kept, types):
    x, weights = normal(3, 8), normal(8, 4)
    y = run_in_ort(convert_float_to_float16(product(weights), keep_io_types=kept), x=x.astype(types[0]))
    assert y.dtype == types[1]
    assert relative_l2(y, x @ weights) < 2e-3


def norm():
    text = """(float[2,8] x) => (float[2,8] y) {
        h = MatMul(x, w)  squares = Mul(h, h)  mean = ReduceMean<axes=[1]>(squares)
        root = Sqrt(mean)  y = Div(h, root) }"""
    return named(parse(text, 17, w=normal(8, 8)))


def test_nodes_that_overflow_on_the_samples_stay_float32(out):
    feeds = [{"x": normal(2, 8) * 300}]
    quantize_float16(norm(), out, keep_io_types=True)
    assert nodes_in_float32(out) == []
    quantize_float16(norm(), out, feeds, keep_io_types=True)
    assert nodes_in_float32(out) == ["squares", "mean", "root"]
    assert error_of(out, norm(), feeds) < 2e-3


def test_an_input_that_overflows_is_refused_unless_it_keeps_its_type(out):
    feeds = [{"x": normal(2, 8) * 1e6}]
    with pytest.raises(InvalidArgument, match="must stay finite on the samples"):
        quantize_float16(norm(), out, feeds)


def test_block_lists(out):
    quantize_float16(norm(), out, op_block_list=["Sqrt"], node_block_list=["h"])
    assert nodes_in_float32(out) == ["h", "root"]
    assert constants(out)["w"].dtype == np.float32


def test_extreme_constants(out):
    text = """(float[3] x) => (float[3] masked, float[3] shifted, float[3] scaled) {
        masked = Add(x, mask)  shifted = Add(x, epsilon)  scaled = Mul(x, large) }"""
    mask = np.float32([0, -1e30, -np.inf])
    quantize_float16(named(parse(text, 17, mask=mask, epsilon=np.float32(1e-12), large=np.float32(1e6))), out)
    assert constants(out)["mask"].tolist() == [0, -65504, -np.inf]
    assert constants(out)["epsilon"] == 2.0**-24
    assert nodes_in_float32(out) == ["scaled"]


def test_sizes_beyond_2048_stay_exact(out):
    text = """(float[n] x) => (float[m] y) {
        shape = Shape(x)  size = Cast<to=1>(shape)  less = Sub(size, two)  end = Cast<to=7>(less)
        y = Slice(x, zero, end) }"""
    quantize_float16(parse(text, 17, two=np.float32(2), zero=np.int64([0])), out)
    assert session(out).run(None, {"x": np.zeros(4099, np.float16)})[0].shape == (4097,)


def test_loops_and_resizing(out):
    text = """(float[1,1,4,4] x) => (float[1,1,8,8] y) {
        looped = Loop(three, "", x) <body = f (int64 i, bool go, float[1,1,4,4] h) => (bool on, float[1,1,4,4] next) {
            on = Identity(go)  mixed = MatMul(h, w)  next = Add(mixed, x) }>
        y = Resize(looped, "", scales) }"""
    model = parse(text, 17, three=np.int64(3), w=normal(4, 4), scales=np.float32([1, 1, 2, 2]))
    quantize_float16(model, out, keep_io_types=True)
    assert (constants(out)["w"].dtype, operators(out)["Loop"]) == (np.float16, 1)
    assert error_of(out, model, [{"x": normal(1, 1, 4, 4)}]) < 3e-3
