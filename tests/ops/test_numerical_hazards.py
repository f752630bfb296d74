"""Kinds of answer that engines have got wrong, in every operator that could get them wrong."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from one_node import assert_matches_ort, model_and_feed, normal, run
from onnx import numpy_helper

from support import LEVELS, assert_same, session
from tenspeed.capi.onnxruntime_pybind11_state import InvalidArgument

MS = "com.microsoft."
HALVES = [np.float16, ml_dtypes.bfloat16]


def results(op, *inputs, **options):
    """The first output at each level, with all inputs fed and with only the first: tuned kernels want weights."""
    for fed in (len(inputs), 1):
        model, feed = model_and_feed(op, inputs, fixed_sizes=True, **options)
        del model.graph.input[fed:]
        model.graph.initializer.extend(numpy_helper.from_array(feed.pop(name), name) for name in list(feed)[fed:])
        for level in LEVELS:
            yield session(model, level).run(None, feed)[0]


def assert_all_equal(expected, op, *inputs, **options):
    for actual in results(op, *inputs, **options):
        np.testing.assert_array_equal(actual.astype(np.float64), expected)
        assert actual.size > 0


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


SCALE = np.float32(1)
NO_BYTES = zeros(16, 0, dtype=np.uint8), zeros(0, 16, dtype=np.uint8)


@pytest.mark.parametrize(
    ("expected", "op", "inputs", "attributes"),
    [
        (0, "MatMul", [zeros(2, 16, 0), zeros(0, 16)], {}),
        (0, "MatMul", [zeros(0), zeros(0)], {}),
        (3, "Gemm", [zeros(16, 0), zeros(16, 0), ones(16)], {"transB": 1, "beta": 3.0}),
        (0, "Einsum", [zeros(4, 0), zeros(0, 4)], {"equation": "ij,jk->ik"}),
        (0, "MatMulInteger", NO_BYTES, {}),
        (
            7,
            "QLinearMatMul",
            [NO_BYTES[0], SCALE, np.uint8(1), NO_BYTES[1], SCALE, np.uint8(1), SCALE, np.uint8(7)],
            {},
        ),
        (1, "Conv", [zeros(1, 0, 5, 5), zeros(4, 0, 3, 3), ones(4)], {}),
        (1, "Conv", [zeros(1, 2, 0, 5), ones(4, 2, 1, 1), ones(4)], {"pads": [1, 0, 1, 0]}),
        (1, "ConvTranspose", [zeros(1, 0, 5, 5), zeros(0, 4, 3, 3), ones(4)], {}),
        (0, "ConvInteger", [zeros(1, 0, 5, dtype=np.uint8), zeros(4, 0, 3, dtype=np.uint8)], {}),
        (0, "Attention", [ones(1, 2, 3, 4), zeros(1, 2, 0, 4), zeros(1, 2, 0, 4)], {"opset": 23}),
        (0, "RNN", [zeros(2, 1, 0), zeros(1, 3, 0), ones(1, 3, 3)], {"hidden_size": 3}),
        (0, "LSTM", [zeros(2, 1, 0), zeros(1, 12, 0), ones(1, 12, 3)], {"hidden_size": 3}),
        (1, "Det", [zeros(2, 0, 0)], {}),
        (0, MS + "FusedMatMul", [zeros(16, 0), zeros(0, 16)], {}),
        (1, MS + "FusedGemm", [zeros(16, 0), zeros(0, 16), ones(16)], {"activation": "Relu"}),
        (1, MS + "DynamicQuantizeMatMul", [zeros(16, 0), NO_BYTES[1], SCALE, np.uint8(0), ones(16)], {}),
        (0, MS + "MatMulIntegerToFloat", [*NO_BYTES, SCALE, SCALE], {}),
        (0, "GlobalLpPool", [zeros(1, 2, 0, 3)], {}),
        (np.nan, "GlobalAveragePool", [zeros(1, 2, 0, 3)], {}),
        *[(0, f"Reduce{name}", [zeros(3, 0), np.int64([1])], {}) for name in ("Sum", "L1", "L2", "SumSquare")],
        *[(-np.inf, f"Reduce{name}", [zeros(3, 0), np.int64([1])], {}) for name in ("Max", "LogSum", "LogSumExp")],
        (np.inf, "ReduceMin", [zeros(3, 0), np.int64([1])], {}),
        (1, "ReduceProd", [zeros(3, 0), np.int64([1])], {}),
        (np.nan, "ReduceMean", [zeros(3, 0), np.int64([1])], {}),
    ],
)
def test_a_total_of_nothing_is_its_identity(expected, op, inputs, attributes):
    assert_all_equal(expected, op, *inputs, **attributes)


@pytest.mark.parametrize("op", ["ArgMax", "ArgMin"])
def test_nothing_has_no_extreme(op):
    with pytest.raises(InvalidArgument):
        run(op, zeros(3, 0), axis=1)


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32, np.int64])
@pytest.mark.parametrize(("op", "attributes"), [("Div", {}), ("Mod", {}), ("Mod", {"fmod": 1})])
def test_a_division_that_would_trap_is_an_error(op, attributes, dtype):
    for pair in ([5, 0], [np.iinfo(dtype).min, -1]):
        with pytest.raises(InvalidArgument):
            list(results(op, *np.array(pair, dtype)[:, None], **attributes))


LOWEST, HIGHEST = np.iinfo(np.int64).min, np.iinfo(np.int64).max


@pytest.mark.parametrize(
    ("expected", "op", "inputs", "attributes"),
    [
        ([0, -1, 1], "Pow", [np.int64([2, -1, 1]), np.int64([-1, -3, LOWEST])], {}),
        ([LOWEST], "Abs", [np.int64([LOWEST])], {}),
        ([0, 0], "BitShift", [np.uint64([1, 1]), np.uint64([64, 2**63])], {"direction": "LEFT"}),
        ([0, 0], "BitShift", [np.uint8([255, 255]), np.uint8([8, 32])], {"direction": "RIGHT"}),
        ([2**31 - 1], "ReduceMean", [np.int32([2**31 - 1] * 3)], {}),
        ([HIGHEST], "ReduceMean", [np.int64([HIGHEST] * 3)], {}),
        ([LOWEST + 1], "ReduceMean", [np.int64([LOWEST, LOWEST + 2])], {}),
        ([LOWEST, -1, HIGHEST - 1], "Range", [np.int64(LOWEST), np.int64(HIGHEST), np.int64(HIGHEST)], {}),
        ([2**31 - 2], "Range", [np.int32(2**31 - 2), np.int32(2**31 - 1), np.int32(9)], {}),
        ([3], "Slice", [np.int64([1, 2, 3]), *np.int64([[HIGHEST], [LOWEST], [0], [LOWEST]])], {}),
        ([127, -128], "QuantizeLinear", [np.float32([3e38, -np.inf]), np.float32(1e-30), np.int8(0)], {}),
        ([2**31 - 1], "ScatterElements", [np.int32([2**31 - 1]), np.int64([0]), np.int32([0])], {"reduction": "add"}),
    ],
)
def test_integers_at_their_limits(expected, op, inputs, attributes):
    for actual in results(op, *inputs, **attributes):
        assert actual.tolist() == expected


def test_a_range_cannot_step_by_zero():
    with pytest.raises(InvalidArgument):
        run("Range", np.int64(0), np.int64(3), np.int64(0))


def norms(x):
    """Each operator that normalises the whole of `x`, a vector, with its inputs."""
    size, dtype = x.size, x.dtype
    one, zero = ones(1, dtype=dtype), zeros(1, dtype=dtype)
    gamma, beta, row = ones(size, dtype=dtype), zeros(size, dtype=dtype), x.reshape(1, 1, size)
    ids = np.int32([[0]])
    return [
        ("LayerNormalization", [row, gamma, beta], {}),
        ("InstanceNormalization", [row, one, zero], {}),
        ("InstanceNormalization", [x.reshape(1, 1, 4, -1), one, zero], {}),
        ("GroupNormalization", [x.reshape(1, size, 1, 1), gamma, beta], {"num_groups": 1}),
        ("GroupNormalization", [x.reshape(1, 4, 1, -1), gamma[:4], beta[:4]], {"num_groups": 1}),
        ("BatchNormalization", [row, one, zero, zero, one], {"training_mode": 1, "outputs": 3}),
        ("MeanVarianceNormalization", [row], {"axes": [2]}),
        (MS + "SkipLayerNormalization", [row, 0 * row, gamma, beta], {}),
        (MS + "GroupNorm", [x.reshape(1, 1, 1, size), gamma, beta], {"groups": 1, "activation": 0}),
        (MS + "EmbedLayerNormalization", [ids, ids, row[0], beta[None], beta[None], gamma, beta], {}),
    ]


@pytest.mark.parametrize("size", [4, 768])
def test_a_large_mean_does_not_cancel_the_variance(size):
    x = np.tile(np.float32([40000, 40001, 40002, 40003]), size // 4)
    expected = np.float32((x - 40001.5) / np.sqrt(1.25))
    for op, inputs, attributes in norms(x):
        for actual in results(op, *inputs, **attributes):
            assert_same(actual.ravel(), expected, op)


def test_batch_norm_subtracts_its_mean_before_it_scales():
    x = np.float32([4e6, 4e6 + 1, 4e6 + 2, 4e6 + 3]).reshape(1, 1, 2, 2)
    for actual in results("BatchNormalization", x, ones(1), zeros(1), np.float32([4e6]), np.float32([9]), epsilon=0.0):
        assert_same(actual, (x - np.float32(4e6)) / 3)


def test_float16_squares_do_not_overflow():
    x, signs = np.full((1, 1, 768), 20000, np.float16), np.tile([1, -1], 384)
    for op, inputs, attributes in norms(np.float16(x.ravel() * signs)):
        for actual in results(op, *inputs, **attributes):
            np.testing.assert_array_equal(actual.ravel(), signs, op)
    gamma = ones(768, dtype=np.float16)
    assert_all_equal(1, "RMSNormalization", x, gamma, opset=23)
    assert_all_equal(1, "SimplifiedLayerNormalization", x, gamma, opset=14)
    assert_all_equal(1, MS + "SkipSimplifiedLayerNormalization", 3 * x, 3 * x, gamma)
    assert_all_equal(1 / 16, "LpNormalization", x[..., :256])
    assert_all_equal(40000, "ReduceL2", x[..., :4])
    assert_all_equal(40000, "GlobalLpPool", x[..., :4])
    assert_all_equal(40000, "LpPool", x[..., :4], kernel_shape=[4])
    assert_all_equal(1, "LRN", x[..., None], size=1, alpha=1.0, beta=0.5)


@pytest.mark.parametrize("dtype", HALVES)
def test_sums_of_halves_do_not_stall(dtype):
    """Adding 1 to 2048 changes nothing in these types."""
    count = 4096
    row = ones(1, 1, count, dtype=dtype)
    for op, inputs, attributes in [
        ("MatMul", [row, row[0].T], {}),
        ("Gemm", [row[0], row[0]], {"transB": 1}),
        ("Einsum", [row, row], {"equation": "abi,abi->ab"}),
        ("Conv", [row, row], {}),
        ("ConvTranspose", [row.reshape(1, -1, 1), row.reshape(-1, 1, 1)], {}),
        (MS + "FusedMatMul", [row, row], {"transB": 1}),
        ("ReduceSum", [row], {}),
        ("ReduceL1", [row], {}),
        ("ReduceSumSquare", [row], {}),
        (
            "ScatterElements",
            [0 * row[..., :1], zeros(1, 1, count, dtype=np.int64), row],
            {"axis": 2, "reduction": "add"},
        ),
        ("ScatterND", [0 * row[0, 0, :1], zeros(count, 1, dtype=np.int64), row[0, 0]], {"reduction": "add"}),
        ("NegativeLogLikelihoodLoss", [-row[0].T, zeros(count, dtype=np.int64)], {"reduction": "sum"}),
    ]:
        assert_all_equal(
            count, op, *(each.astype(dtype) if each.dtype != np.int64 else each for each in inputs), **attributes
        )
    assert run("CumSum", row, np.int64(2))[0, 0, -1] == count
    assert run("DFT", row.reshape(1, -1, 1))[0, 0, 0] == count
    assert_all_equal(1 / count, "Softmax", row)


def test_float16_means_and_products_pass_through_large_values():
    x = np.full((1, 1, 64), 60000, np.float16)
    assert_all_equal(60000, "ReduceMean", x)
    assert_all_equal(60000, "GlobalAveragePool", x)
    assert_all_equal(60000, "AveragePool", x, kernel_shape=[8])
    assert_all_equal(60000, "Mean", x, x, x)
    assert_all_equal(60000, "Sum", x, x, -x)
    assert_all_equal(60000, "ReduceLogSumExp", x)
    assert_all_equal(60000, "Softplus", x)
    assert_all_equal(60000, "Gelu", x, approximate="tanh")
    assert_all_equal(60000, MS + "QuickGelu", x)
    assert_all_equal(60000, "Gemm", x[0], ones(64, 1, dtype=np.float16), alpha=1 / 64)
    assert_all_equal(1024, "ReduceProd", np.float16([1024, 1024, 1 / 1024]))
    assert_all_equal(60000, "Attention", x[None], x[None], x[None], opset=23)
    assert_all_equal(60000, MS + "MultiHeadAttention", x, x, x, num_heads=1)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (np.uint8(255), np.int8(127)),
        (np.uint8(255), np.int8(-128)),
        (np.uint8(255), np.uint8(255)),
        (np.int8(-128), np.int8(-128)),
    ],
)
def test_integer_products_never_saturate(left, right):
    a, b, total = np.full((7, 64), left), np.full((64, 33), right), 64 * int(left) * int(right)
    image, filters = np.full((1, 16, 3, 3), left), np.full((5, 16, 2, 2), right)
    a_parameters, b_parameters = [SCALE, left * 0], [SCALE, right * 0]
    to_50 = [np.float32(total / 50), left * 0]
    assert_all_equal(total, "MatMulInteger", a, b)
    assert_all_equal(total, "ConvInteger", image, filters)
    assert_all_equal(50, "QLinearMatMul", a, *a_parameters, b, *b_parameters, *to_50)
    assert_all_equal(50, "QLinearConv", image, *a_parameters, filters, *b_parameters, *to_50)
    assert_all_equal(total, MS + "MatMulIntegerToFloat", a, b, SCALE, SCALE)
    assert_all_equal(total, MS + "QGemm", a, *a_parameters, b, *b_parameters)
    assert_all_equal(64 * 255 * int(right), MS + "DynamicQuantizeMatMul", np.full(a.shape, 255, np.float32), b, SCALE)


def pooled(x, reduce, kernel, stride, pad, fill):
    """With ceil_mode: a last window may pass the padding, but must start before that does."""
    padded = np.pad(x[0], [(0, 0), (pad, pad), (pad, pad)], constant_values=fill)
    size = x.shape[-1]
    starts = [at for at in range(0, size + 2 * pad - kernel + stride, stride) if at < size + pad]
    rows = [[reduce(padded[:, i : i + kernel, j : j + kernel], axis=(1, 2)) for j in starts] for i in starts]
    return np.float32(rows).transpose(2, 0, 1)[None]


@pytest.mark.parametrize(
    ("op", "attributes", "reduce", "fill"),
    [
        ("MaxPool", {}, np.max, -np.inf),
        ("AveragePool", {}, np.nanmean, np.nan),
        ("AveragePool", {"count_include_pad": 1}, np.mean, 0),
        ("LpPool", {"p": 2}, np.linalg.norm, 0),
    ],
)
def test_ceil_mode_counts_nothing_beyond_the_padding(op, attributes, reduce, fill):
    for size, kernel, stride, pad in itertools.product([4, 5], [2, 3], [2, 3], [0, 1]):
        x = normal(1, 9, size, size) - 3
        window = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [pad] * 4, "ceil_mode": 1}
        for actual in results(op, x, **window, **attributes):
            assert_same(actual, pooled(x, reduce, kernel, stride, pad, fill), str(window))


def test_ceil_mode_in_quantized_pools():
    x = np.uint8(np.arange(1, 17) * 8).reshape(1, 1, 4, 4)
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4, "ceil_mode": 1}
    y = run(MS + "QLinearAveragePool", x, SCALE, np.uint8(0), SCALE, np.uint8(0), count_include_pad=1, **window)
    assert y[0, 0, -1].tolist() == [36, 60, 32]
    assert_matches_ort(MS + "NhwcMaxPool", x.reshape(1, 4, 4, 1), **window)
