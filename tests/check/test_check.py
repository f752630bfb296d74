import numpy as np
import onnx
import pytest

import tenspeed
from support import parse, relative_l2, run_in_ort
from tenspeed import diagnose
from tenspeed.quantization import CalibrationDataReader, QuantFormat, quantize_static


def check(text, inputs=None, weights=None, **options):
    return diagnose.check(parse(text, **(weights or {})).SerializeToString(), inputs, **options)


def summary(result):
    return [(finding["kind"], finding["node"], finding["fails"]) for finding in result.findings]


def normal(*shape, scale=1.0):
    return np.random.default_rng(shape).normal(scale=scale, size=shape).astype(np.float32)


def test_rounding_that_a_model_magnifies_is_drift_and_no_fault():
    text = "(float[99] x) => (float[99] y) { a = Erf(x)  b = Mul(a, huge)  [wild] c = Sin(b)  y = Neg(c) }"
    result = check(text, weights={"huge": np.float32(1e6)})
    assert result and str(result).endswith("No fault was found.")
    assert result.runs[0]["verdict"] == "drifts" and result.runs[0]["error"] > 1e-3
    assert "node 'wild' (Sin)" in result.runs[0]["note"]


def test_random_operators_draw_the_same_numbers_in_each_run():
    result = check("(float[99] x) => (float[99] y) { r = RandomNormalLike(x)  y = Add(x, r) }")
    assert {run["error"] for run in result.runs} == {0}


def test_strings_sequences_and_maps_are_compared():
    text = """(string[2] words, float[1,2] x) => (string[4] twice, seq(float) parts, seq(map(int64, float)) scores) {
        twice = Concat<axis=0>(words, words)  parts = SplitToSequence<axis=1>(x)
        scores = ai.onnx.ml.ZipMap<classlabels_int64s=[4, 5]>(x) }"""
    inputs = {"words": np.array(["a", "b"]), "x": np.float32([[3, 4]])}
    expect = [np.array(["a", "b", "a", "c"]), [np.float32([[3]]), np.float32([[4]])], [{4: 3.0, 5: 4.0}]]
    result = check(text, inputs, expect=expect)
    assert {each["name"]: each["error"] for each in result.expected} == {"twice": 0.5, "parts": 0, "scores": 0}


def test_the_nan_that_reaches_an_output_is_named_and_not_one_that_is_masked():
    text = """(float[2] x) => (float[2] y) {
        [harmless] a = Sqrt(x)  bad = IsNaN(a)  b = Where(bad, x, a)  [culprit] c = Log(b)  y = Abs(c) }"""
    result = check(text, {"x": np.float32([-1, 4])})
    assert not result and summary(result) == [("nan", "culprit", True)]
    assert "(Log) makes a NaN from finite inputs, which reaches output 'y'" in str(result)
    masked = check(text.replace("Log", "Sin"), {"x": np.float32([-1, 4])})
    assert masked and summary(masked) == [("nan", "harmless", False)]


@pytest.mark.parametrize(
    ("x", "w", "cause"),
    [
        (100, 1, "'second' (Sub) makes a NaN from an infinity that comes from node 'first' (Exp)"),
        (np.nan, 1, "'first' (Exp) reads a NaN from input 'x'"),
        (1, np.nan, "'third' (Mul) reads a NaN from constant 'w'"),
    ],
)
def test_a_nan_is_traced_to_its_cause(x, w, cause):
    text = "(float[1] x) => (float[1] y) { [first] a = Exp(x)  [second] b = Sub(a, a)  [third] y = Mul(b, w) }"
    assert cause in str(check(text, {"x": np.float32([x])}, {"w": np.float32(w)}))


def test_a_nan_from_made_up_inputs_says_so():
    text = "(float[9] x) => (float[9] y) { y = Log(x) }"
    assert "Made-up inputs may be the cause" in str(check(text))
    assert "Made-up" not in str(check(text, {"x": -np.ones(9, np.float32)}))


def test_a_nan_is_found_in_a_late_turn_of_a_loop():
    text = """(float x) => (float y) {
        [turns] y = Loop(count, , x) <body = body(int64 i, bool go, float v) => (bool on, float next) {
            on = Identity(go)  less = Sub(v, one)  [culprit] root = Sqrt(less)  next = Mul(root, root) }> }"""
    [finding] = check(text, {"x": np.array(50.5, np.float32)}, {"count": np.int64(99), "one": np.float32(1)}).findings
    assert (finding["node"], finding["within"], finding["fails"]) == ("culprit", "turns", True)


def test_an_overflow_of_float16_is_a_fault_even_where_it_ends_as_zeros():
    text = """(float16[4] x) => (float16[4] y) {
        [square] a = Mul(x, x)  b = ReduceMean(a)  c = Sqrt(b)  y = Div(x, c) }"""
    result = check(text, {"x": np.full(4, 300, np.float16)})
    assert summary(result) == [("overflow", "square", True)]
    assert "reaches 9e+04" in str(result)
    wide = check(text.replace("float16", "float"), {"x": np.full(4, 300, np.float32)})
    assert wide and summary(wide) == [("beyond_float16", "square", False)]


@pytest.mark.parametrize(("name", "dtype"), [("float16", np.float16), ("float", np.float32)])
def test_a_mask_is_no_overflow(name, dtype):
    text = f"({name}[2] x) => ({name}[2] y) {{ a = Add(x, mask)  y = Softmax(a) }}"
    assert check(text, {"x": dtype([1, -99])}, {"mask": dtype([0, np.finfo(dtype).min])}).findings == []


def test_an_infinite_output_is_only_noted():
    result = check("(float16[1] x) => (float16[1] y) { [log] y = Log(x) }", {"x": np.float16([0])})
    assert result and summary(result) == [("infinity", "log", False)]


CHAIN = "(float[4,8] x) => (float[4,8] y) { [a] p = MatMul(x, u)  [b] q = MatMul(p, v)  [c] y = Tanh(q) }"
CHAIN_WEIGHTS = {"u": normal(8, 8), "v": normal(8, 8).T / 9}


def test_the_first_expected_tensor_that_differs_is_the_finding():
    x = normal(4, 8)
    p = x @ CHAIN_WEIGHTS["u"]
    q = 2 * p @ CHAIN_WEIGHTS["v"]
    result = check(CHAIN, {"x": x}, CHAIN_WEIGHTS, expect={"y": np.tanh(q), "q": q, "p": p})
    assert [(each["name"], each["verdict"]) for each in result.expected] == [
        ("p", "agrees"),
        ("q", "wrong"),
        ("y", "wrong"),
    ]
    assert summary(result) == [("expected", "b", True)]
    turned = check(CHAIN, {"x": x}, CHAIN_WEIGHTS, expect={"p": p.T})
    assert "is float32 [4,8], but float32 [8,4] is expected" in str(turned)
    assert turned.expected[0]["error"] == np.inf


def test_against_tells_the_layer_that_changed_from_those_after_it():
    changed = parse(CHAIN, **CHAIN_WEIGHTS | {"v": CHAIN_WEIGHTS["v"] * np.float32(1.25)})
    result = check(CHAIN, None, CHAIN_WEIGHTS, against=changed.SerializeToString())
    layers = result.against["layers"]
    assert [layer["own_error"] for layer in layers] == pytest.approx([0, 0.25, 0], abs=1e-6)
    assert layers[2]["error"] == result.against["error"] > 0.1
    assert summary(result) == [("against", "b", True)]
    assert check(CHAIN, None, CHAIN_WEIGHTS, against=changed.SerializeToString(), tolerance=0.3)


def test_against_finds_the_overflow_of_a_float16_copy_with_other_names():
    half = parse("(float16[1] i) => (float16[1] o) { [grow] a = Exp(i)  o = Log(a) }").SerializeToString()
    result = check("(float[1] x) => (float[1] y) { a = Exp(x)  y = Log(a) }", {"x": np.float32([12])}, against=half)
    assert ("overflow", "grow", True) in summary(result)
    assert result.against["error"] == np.inf


class OneSample(CalibrationDataReader):
    def __init__(self, feed):
        self.feeds = iter([feed])

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.parametrize("form", [QuantFormat.QDQ, QuantFormat.QOperator])
def test_against_reads_quantised_layers_whichever_model_comes_first(tmp_path, form):
    text = """(float[1,4,9,9] x) => (float[1,4,5,5] y) {
        [first] a = Conv(x, u)  [relu] b = Relu(a)  [second] y = Conv(b, v) }"""
    original, quantized, feed = tmp_path / "a.onnx", tmp_path / "b.onnx", {"x": normal(1, 4, 9, 9)}
    onnx.save(parse(text, u=normal(8, 4, 3, 3), v=normal(4, 8, 3, 3)), original)
    quantize_static(original, quantized, OneSample(feed), quant_format=form)
    result = diagnose.check(original, feed, against=quantized)
    assert result and diagnose.check(quantized, feed, against=original).against == result.against
    assert result.against["original"] == str(original)
    theirs = relative_l2(run_in_ort(quantized, feed), run_in_ort(original, feed))
    assert result.against["error"] == pytest.approx(theirs, rel=0.05)
    own_errors = {layer["node"]: layer["own_error"] for layer in result.against["layers"]}
    assert 1e-3 < own_errors["relu"] < 0.03 and 1e-3 < own_errors["second"] < 0.03


def test_what_progress_raises_ends_the_check():
    tasks = []

    def stop_later(task, done, total):
        tasks.append(task)
        if len(tasks) == calls:
            raise KeyboardInterrupt

    for calls in (2, 5):
        tasks.clear()
        with pytest.raises(KeyboardInterrupt):
            check(CHAIN, None, CHAIN_WEIGHTS, progress=stop_later)
        assert len(tasks) == calls
    assert tasks[0] == "Running the plain kernels" and tasks[-1].startswith("Checking level basic")


def test_a_model_that_refuses_made_up_inputs_says_which_they_were():
    with pytest.raises(
        tenspeed.capi.onnxruntime_pybind11_state.InvalidArgument, match=r"made-up 'x' \(float32 \[1,128\]\)"
    ):
        check("(float[n,m] x) => (float[?,?] y) { y = MatMul(x, w) }", weights={"w": normal(8, 8)})


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"expect": normal(4, 8)}, TypeError, "a dict by name or a list"),
        ({"expect": []}, Exception, "each of the 1 outputs, got 0"),
        ({"tolerance": 0.1}, ValueError, "needs against or expect"),
        ({"tolerance": float("nan"), "expect": [normal(4, 8)]}, Exception, "from 0 up"),
        ({"against": 7}, TypeError, "a path or bytes"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        check(CHAIN, {"x": normal(4, 8)}, CHAIN_WEIGHTS, **options)
