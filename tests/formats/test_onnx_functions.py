import numpy as np
import onnx
import pytest
from onnx_files import X, assert_gives, assert_refused, run, save, with_functions

from support import assert_same
from tenspeed.capi import onnxruntime_pybind11_state as errors


def calling(body, *functions, **options):
    return with_functions(f"(float[3] x) => (float[3] y) {{ {body} }}", *functions, **options)


def leaky(alpha):
    return np.where(X < 0, X * np.float32(alpha), X)


def test_each_call_has_its_own_names(tmp_path):
    model = calling("t = f.F(x)  y = f.F(t)", "F (y) => (x) { t = Neg(y)  x = Add(t, t) }")
    assert_gives(model, 4 * X, tmp_path, x=X)


@pytest.mark.parametrize(
    ("call", "alpha"),
    [
        ("f.Inner<slope = 0.25>", 0.25),
        ("f.Inner", 0.5),
        ("f.Outer<given = 0.125>", 0.125),
        ("f.Outer", 0.5),
        ("f.NoDefault", 0.01),
    ],
)
def test_attributes_pass_down_or_take_their_default(call, alpha, tmp_path):
    model = calling(
        f"y = {call}(x)",
        "Inner<slope: float = 0.5> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }",
        "Outer<given> (a) => (b) { b = f.Inner<slope: float = @given>(a) }",
        "NoDefault<slope> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }",
    )
    assert_gives(model, leaky(alpha), tmp_path, x=X)


def test_a_constant_made_of_an_attribute(tmp_path):
    model = calling(
        "t = f.Scale<by = 2.0>(x)  y = f.Scale<by = 5.0>(t)",
        "Scale<by> (a) => (b) { k = Constant<value_float: float = @by>()  b = Mul(a, k) }",
    )
    assert_gives(model, 10 * X, tmp_path, x=X)


def test_overloads(tmp_path):
    header = '<domain: "f", overload: "{}", opset_import: ["": 21]> '
    model = calling(
        "t = f.F:abs(x)  y = f.F:neg(t)",
        header.format("neg") + "F (a) => (b) { b = Neg(a) }",
        header.format("abs") + "F (a) => (b) { b = Abs(a) }",
    )
    assert_gives(model, -abs(X), tmp_path, x=X)


def test_omitted_inputs_and_outputs(tmp_path):
    model = calling(
        '"", y = f.F(x)', "F (a, low) => (unused, b, also) { unused = Neg(a)  b = Clip(a, low)  also = Abs(a) }"
    )
    assert_gives(model, X, tmp_path, x=X)


def test_a_function_may_return_its_input(tmp_path):
    assert_gives(calling("y = f.F(x)", "F (a) => (a) { }"), X, tmp_path, x=X)


@pytest.mark.parametrize("condition", [True, False])
def test_subgraphs_and_functions_nest_in_each_other(condition, tmp_path):
    model = with_functions(
        "(bool c, float[3] x) => (float[3] y) { y = f.Choose<slope = 0.5>(c, x) }",
        """Choose<slope> (test, a) => (b) {
            b = If<then_branch = g () => (float[3] t) { t = LeakyRelu<alpha: float = @slope>(a) },
                   else_branch = g () => (float[3] t) { t = f.Negate(a) }>(test)
        }""",
        "Negate (t) => (a) { a = Neg(t) }",
    )
    assert_gives(model, leaky(0.5) if condition else -X, tmp_path, c=np.array(condition), x=X)


def test_a_graph_attribute_reads_from_the_caller(tmp_path):
    model = with_functions(
        "(bool c, float[3] x) => (float[3] y) { y = f.Do<what = g () => (float[3] t) { t = Neg(x) }>(c) }",
        "Do<what> (x) => (b) { b = If<then_branch: graph = @what, else_branch: graph = @what>(x) }",
    )
    assert_gives(model, -X, tmp_path, c=np.array(True), x=X)


def test_a_node_has_the_opset_of_its_function():
    # Before opset 13, Softmax takes all axes from the second on as one.
    model = with_functions(
        "(float[1,2,2] x) => (float[1,2,2] y) { y = f.Old(x) }",
        '<domain: "f", opset_import: ["": 11]> Old (a) => (b) { b = Softmax(a) }',
    )
    zeros = np.zeros((1, 2, 2), np.float32)
    assert_same(run(model, x=zeros), zeros + 0.25)


def test_another_opset_is_saved_in_a_function(tmp_path):
    model = calling("y = f.F(x)", '<domain: "f", opset_import: ["": 15]> F (a) => (b) { b = Mul(a, a) }')
    assert_gives(model, X * X, tmp_path, x=X)
    (function,) = onnx.load(save(model, tmp_path)).functions
    assert [(opset.domain, opset.version) for opset in function.opset_import] == [("", 15)]


def test_a_function_does_not_replace_a_standard_operator():
    model = calling("y = Neg(x)", '<domain: "", opset_import: ["": 21]> Neg (a) => (b) { b = Abs(a) }')
    assert_same(run(model, x=X), -X)


@pytest.mark.parametrize(
    ("functions", "pattern"),
    [
        (["F (a) => (b) { b = f.G(a) }", "G (a) => (b) { b = f.F(a) }"], "the function F calls itself"),
        (["F (a) => (b) { b = Add(a, x) }"], "'x' is not defined"),
        (["F () => (b) { b = Constant<value_int = 1>() }"], "has 0 inputs and 1 outputs, got 1 and 1"),
        (["F (a) => (b) { b = Neg(a) }"] * 2, "f.F is defined twice"),
    ],
)
def test_bad_functions(functions, pattern):
    assert_refused(calling("y = f.F(x)", *functions), errors.InvalidGraph, pattern)


def test_a_reference_outside_a_function():
    assert_refused(calling("y = Elu<alpha: float = @a>(x)"), errors.InvalidGraph, "outside a function")


def test_calls_nest_only_so_deep():
    chain = [f"F{i} (a) => (b) {{ b = f.F{i + 1}(a) }}" for i in range(200)]
    assert_refused(calling("y = f.F0(x)", *chain), errors.InvalidGraph, "calls nest more than 128 deep")


def test_expansion_is_bounded():
    doubling = [f"F{i} (a) => (b) {{ t = f.F{i + 1}(a)  b = f.F{i + 1}(t) }}" for i in range(60)]
    model = calling("y = f.F0(x)", *doubling, "F60 (a) => (a) { }")
    assert_refused(model, errors.InvalidGraph, "functions expand to more than")
