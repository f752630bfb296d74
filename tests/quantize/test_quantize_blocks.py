import numpy as np
import onnx
import pytest
from quantizing import constants, encoder, error_of, named, node_named, normal, operators, product, texts

from support import parse, relative_l2, run_in_ort
from tenspeed.capi.onnxruntime_pybind11_state import InvalidArgument
from tenspeed.quantization import QuantFormat
from tenspeed.quantization.matmul_nbits_quantizer import DefaultWeightOnlyQuantConfig, MatMulNBitsQuantizer


def in_blocks(model, path, **arguments):
    quantizer = MatMulNBitsQuantizer(model, **arguments)
    quantizer.process()
    quantizer.model.save_model_to_file(path)


def plainly_rounded(weights, bits, block_size, symmetric):
    """To the grid that spans each block of a column."""
    levels, blocks = 2**bits, []
    for block in np.split(weights, range(block_size, len(weights), block_size)):
        low, high = np.minimum(block.min(0), 0), np.maximum(block.max(0), 0)
        scale = np.where(high > -low, high, low) / (-levels / 2) if symmetric else (high - low) / (levels - 1)
        zero = levels / 2 if symmetric else np.round(-low / scale)
        blocks.append((np.clip(np.round(block / scale) + zero, 0, levels - 1) - zero) * scale)
    return np.concatenate(blocks)


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize(("bits", "block_size"), [(4, 16), (4, 32), (4, 128), (4, 256), (8, 64), (2, 32)])
def test_weights_are_nearer_than_by_plain_rounding(out, bits, block_size, symmetric):
    weights, identity = normal(300, 21), np.eye(300, dtype=np.float32)
    in_blocks(product(weights), out, bits=bits, block_size=block_size, is_symmetric=symmetric)
    assert operators(out) == {"MatMulNBits": 1}
    assert len(node_named(out, "y").input) == (3 if symmetric else 4)
    plain = relative_l2(plainly_rounded(weights, bits, block_size, symmetric), weights)
    assert error_of(out, product(weights), [{"x": identity}]) < plain


@pytest.mark.parametrize("symmetric", [False, True])
def test_the_qdq_form_holds_the_same_weights(out, symmetric):
    model, identity = product(normal(75, 9)), np.eye(75, dtype=np.float32)
    in_blocks(model, out, block_size=32, is_symmetric=symmetric)
    expected = run_in_ort(out, x=identity)
    in_blocks(model, out, block_size=32, is_symmetric=symmetric, quant_format=QuantFormat.QDQ)
    assert operators(out) == {"DequantizeLinear": 1, "MatMul": 1}
    np.testing.assert_allclose(run_in_ort(out, x=identity), expected, atol=1e-6)
    assert error_of(out, model, [{"x": identity}]) < 0.1


def test_float16_weights_and_blocks_of_zeros(out):
    weights = normal(64, 5).astype(np.float16)
    weights[:32] = 0
    in_blocks(product(weights), out, block_size=32)
    assert constants(out)["w_scales"].dtype == np.float16
    assert error_of(out, product(weights), [{"x": np.eye(64, dtype=np.float16)}]) < 0.1


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize(("bits", "most"), [(4, 0.15), (8, 0.015)])
def test_tables_and_tied_weights(out, bits, most, symmetric):
    config = DefaultWeightOnlyQuantConfig(16, symmetric, 4, op_types_to_quantize=("MatMul", "Gather"), bits=bits)
    in_blocks(encoder(), out, algo_config=config)
    assert [operators(out)[op] for op in ("GatherBlockQuantized", "MatMulNBits", "MatMul")] == [1, 4, 2]
    assert onnx.helper.get_node_attr_value(node_named(out, "y"), "accuracy_level") == 4
    assert "table" not in constants(out)
    assert error_of(out, encoder(), texts(3)) < most


def test_gemm_on_request(out):
    model = named(
        parse("(float[3,40] x) => (float[3,7] y) { y = Gemm<transB=1>(x, w, b) }", 17, w=normal(7, 40), b=normal(7))
    )
    with pytest.warns(UserWarning, match="no node was converted"):
        in_blocks(model, out)
    in_blocks(model, out, bits=8, nodes_to_include=["y"])
    assert operators(out) == {"MatMulNBits": 1, "Add": 1}
    assert error_of(out, model, [{"x": normal(3, 40)}]) < 0.01


def test_the_result_can_be_edited_as_a_proto(out):
    quantizer = MatMulNBitsQuantizer(encoder(), nodes_to_exclude=["up"])
    quantizer.process()
    quantizer.model.model.doc_string = "edited"
    quantizer.model.save_model_to_file(out)
    assert onnx.load(out).doc_string == "edited"
    assert [node_named(out, name).op_type for name in ("up", "down")] == ["MatMul", "MatMulNBits"]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"bits": 3}, InvalidArgument, "bits must be 2, 4 or 8, got 3"),
        ({"block_size": 48}, InvalidArgument, "must be 16, 32, 64, 128 or 256, got 48"),
        ({"accuracy_level": 5}, ValueError, "from 0 to 4, got 5"),
        ({"bits": 8, "quant_format": QuantFormat.QDQ}, InvalidArgument, "needs 4 bits, got 8"),
        ({"quant_axes": (("MatMul", 1),)}, NotImplementedError, "quant_axes"),
        ({"algo_config": "GPTQ"}, NotImplementedError, "algo_config"),
    ],
)
def test_refusals(out, arguments, error, message):
    with pytest.raises(error, match=message):
        in_blocks(encoder(), out, **arguments)
