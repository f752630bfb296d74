"""The work that `tenspeed bench --steps` counts, against counts made by hand from the operators' definitions."""

import numpy as np
import pytest


def ones(*shape):
    return np.ones(shape, np.float32)


# The inputs and nodes, the weights, and the number of multiplications.
CASES = {
    "conv": (
        "(float[2,6,8,8] x) { c = Conv<group=2, strides=[2,2], pads=[1,1,1,1]>(x, w)  y = Relu(c) }",
        {"w": ones(10, 3, 3, 3)},
        (2 * 10 * 4 * 4) * (3 * 3 * 3),
    ),
    "transposed conv": (
        "(float[1,6,5,5] x) { y = ConvTranspose<strides=[2,2]>(x, w) }",
        {"w": ones(6, 4, 2, 2)},
        (6 * 5 * 5) * (4 * 2 * 2),
    ),
    "linear": (
        "(float[n,s,24] x) { p = MatMul(x, w)  q = Add(p, b)  y = Relu(q) }",
        {"w": ones(24, 40), "b": ones(40)},
        128 * 24 * 40,
    ),
    "gemm": ("(float[24,5] x) { y = Gemm<transA=1, transB=1>(x, w) }", {"w": ones(40, 24)}, 5 * 24 * 40),
    "spelled-out attention": (
        """(float[2,3,10,8] q, float[2,3,8,20] k, float[2,3,20,4] v) {
            s = MatMul(q, k)  t = Mul(s, half)  p = Softmax(t)  y = MatMul(p, v) }""",
        {"half": np.float32(0.5)},
        2 * 3 * 10 * 20 * (8 + 4),
    ),
    "attention": (
        "(float[2,3,10,8] q, float[2,3,20,8] k, float[2,3,20,4] v) { y = Attention(q, k, v) }",
        {},
        2 * 3 * 10 * 20 * (8 + 4),
    ),
    "lstm": (
        '(float[7,2,5] x) { y = LSTM<hidden_size=6, direction="bidirectional">(x, w, r) }',
        {"w": ones(2, 24, 5), "r": ones(2, 24, 6)},
        7 * 2 * 2 * 24 * (5 + 6),
    ),
    "no matrix": ("(float[4,4] x) { y = Softmax(x) }", {}, 0),
}


@pytest.mark.parametrize("level", ["none", "all"])
@pytest.mark.parametrize("name", CASES)
def test_the_work_is_that_of_the_models_operators(cli, name, level):
    text, weights, multiplications = CASES[name]
    cli.save(text.replace(") {", ") => (float[] y) {", 1), **weights)
    result = cli("bench", "model.onnx", "--runs", "1", "--steps", "--threads", "1", "--level", level)
    assert result["flops"] == 2 * multiplications
    for shares in (result["steps"], result["kernels"]):
        assert sum(share["flops"] for share in shares) == result["flops"]
        for share in shares:
            rate = share["gflops_per_second"]
            assert rate == pytest.approx(share["flops"] / share["ms"] / 1e6, rel=0.01, abs=1e-3)
            assert share["share_of_peak"] == pytest.approx(rate / result["peak_gflops_per_second"], abs=1e-3)
