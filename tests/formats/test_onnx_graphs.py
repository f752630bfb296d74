import numpy as np
import onnx
import pytest
from onnx import helper
from onnx_files import X, assert_gives, assert_refused, field, load, run, save

from support import Level, assert_same, parse, run_in_ort, session
from tenspeed.capi import onnxruntime_pybind11_state as errors

NEGATE = "(float[3] x) => (float[3] y) { y = Neg(x) }"
W = np.array([10, 20, 30], np.float32)


def test_nodes_may_come_in_any_order(tmp_path):
    model = parse("(float[3] x) => (float[3] y) { y = Add(a, b)  b = Neg(a)  a = Relu(x) }")
    assert_gives(model, np.zeros(3, np.float32), tmp_path, x=X)


def test_a_long_chain_in_reverse_order():
    model = parse("(float[3] v0) => (float[3] v100001) { }")
    model.graph.node.extend(
        onnx.NodeProto(op_type="Neg", input=[f"v{i}"], output=[f"v{i + 1}"]) for i in reversed(range(100_001))
    )
    assert_same(run(model, v0=X), -X)


@pytest.mark.parametrize(
    ("body", "pattern"),
    [
        ("a = Neg(y)  y = Neg(a)", "cycle"),
        ("y = Add(x, y)", "cycle"),
        ("y = Neg(x)  y = Abs(x)", r"node 'Abs_1' \(Abs\): its output 'y' is defined twice"),
        ("x = Neg(x)  y = Abs(x)", "'x' is defined twice"),
        ("y = Add(x, z)", r"node 'Add_0' \(Add\): 'z' is not defined"),
        ("z = Neg(x)", "output 'y': 'y' is not defined"),
        ("y = Elu<alpha = 1.0, alpha = 2.0>(x)", "attribute 'alpha' twice"),
        ("y = Constant()", "expected one attribute with the value, got 0"),
        ("y = Constant<value = 1>()", "wrong type"),
    ],
)
def test_bad_structure(body, pattern):
    model = parse(f"(float[3] x) => (float[3] y) {{ {body} }}")
    assert_refused(model, errors.InvalidGraph, pattern)


def test_the_standard_domain_has_two_names():
    model = parse(NEGATE)
    model.opset_import[0].domain = model.graph.node[0].domain = "ai.onnx"
    assert_same(run(model, x=X), -X)


def test_newer_versions_alone_are_not_refused():
    assert_same(run(parse(f'<ir_version: 99, opset_import: ["": 99]> model {NEGATE}'), x=X), -X)


def test_omitted_inputs(tmp_path):
    model = parse('(float[3] x) => (float[3] y) { a = Clip(x, "", top)  y = Clip(a, "", "") }', top=np.float32(2))
    assert_gives(model, np.minimum(X, 2), tmp_path, x=X)


def test_a_negative_size_is_unknown():
    model = parse(NEGATE)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = -1
    assert load(model).get_inputs()[0].shape == [None]


def test_sparse_inputs_are_refused_by_name():
    model = parse(NEGATE)
    model.graph.input[0].CopyFrom(helper.make_sparse_tensor_value_info("x", onnx.TensorProto.FLOAT, [3]))
    assert_refused(model, errors.NotImplemented, "input 'x'.*got a sparse tensor")


def listing_its_initializer(ir_version):
    header = f'<ir_version: {ir_version}, opset_import: ["": 8]>'
    return parse(header + " model (float[3] x, float[3] w) => (float[3] y) { y = Add(x, w) }", w=W)


def test_an_initializer_that_is_an_input_is_a_default(tmp_path):
    assert_gives(listing_its_initializer(4), X + W, tmp_path, x=X)
    assert_gives(listing_its_initializer(4), X + X, tmp_path, x=X, w=X)


def test_before_ir_4_it_is_a_constant(tmp_path):
    model = listing_its_initializer(3)
    assert load(model).get_overridable_initializers() == []
    assert_gives(model, X + W, tmp_path, x=X)
    saved = onnx.load(save(model, tmp_path))
    assert (saved.ir_version, [port.name for port in saved.graph.input]) == (4, ["x"])


def test_ports_keep_their_names(tmp_path):
    model = parse(
        """(float[3] x) => (float[3] x, float[3] copy, float[3] w, float[3] a, float[3] b, float[3] a) {
            copy = Identity(x)  a = Neg(x)  b = Neg(x)
        }""",
        w=W,
    )
    assert_gives(model, [X, X, W, -X, -X, -X], tmp_path, x=X)
    saved = onnx.load(save(model, tmp_path, Level.ORT_ENABLE_ALL))
    assert saved.graph.output == model.graph.output


def test_metadata_and_declarations_survive(tmp_path):
    model = parse(
        "named (float[batch,?] x, seq(int64[2]) s, optional(float[1]) o) => (float[batch,?] y) { y = Neg(x) }"
    )
    model.MergeFrom(
        onnx.ModelProto(producer_name="p", producer_version="1", domain="d", model_version=7, doc_string="m")
    )
    model.graph.doc_string = "g"
    helper.set_model_props(model, {"empty": "", "labels": "cat,dog"})
    assert load(model).get_modelmeta().custom_metadata_map == {"empty": "", "labels": "cat,dog"}
    saved = onnx.load(save(model, tmp_path))
    saved.graph.node[0].ClearField("name")
    model.graph.node[0].ClearField("domain")
    assert saved == model


def branch(body, output):
    return f"g () => (float[3] {output}) {{ {body} }}"


@pytest.mark.parametrize("condition", [True, False])
def test_captures_pass_through_nested_graphs(condition, tmp_path):
    inner = f"If<then_branch = {branch('t = Add(late, w)', 't')}, else_branch = {branch('t = Mul(x, w)', 't')}>(c)"
    model = parse(
        f"""(bool c, float[3] x) => (float[3] y) {{
            y = Loop<body = g (int64 i, bool go, float[3] sum) => (bool go, float[3] next) {{
                step = {inner}
                next = Add(sum, step)
            }}>(two, "", x)
            late = Neg(x)
        }}""",
        w=W,
        two=np.int64(2),
    )
    assert_gives(model, X + 2 * (W - X if condition else X * W), tmp_path, c=np.array(condition), x=X)
    assert len(onnx.load(save(model, tmp_path)).graph.initializer) == 2


@pytest.mark.parametrize("condition", [True, False])
def test_a_branch_may_return_an_outer_value(condition, tmp_path):
    model = parse(
        f"""(bool c, float[3] x) => (float[3] y) {{
            y = If<then_branch = {branch("", "x")}, else_branch = {branch("", "w")}>(c)
        }}""",
        w=W,
    )
    assert_gives(model, X if condition else W, tmp_path, c=np.array(condition), x=X)


def test_a_loop_without_listed_inputs(tmp_path):
    model = parse(
        """(int64 n, float[3] x) => (float[?,3] y) {
            y = Loop<body = g (int64 i, bool go) => (bool go, float[3] x) { }>(n, "")
        }"""
    )
    assert_gives(model, np.stack([X, X]), tmp_path, n=np.array(2), x=X)


def test_a_body_that_maps_a_sequence_keeps_its_types(tmp_path):
    model = parse(
        """(seq(float[3]) s) => (seq(float[3]) y) {
            y = SequenceMap<body = g (float[3] item) => (float[3] negated) { negated = Neg(item) }>(s)
        }"""
    )
    assert_gives(model, [-X, -W], tmp_path, s=[X, W])


def test_a_cycle_through_a_subgraph():
    both = branch("t = Neg(y)", "t")
    model = parse(f"(bool c) => (float[3] y) {{ y = If<then_branch = {both}, else_branch = {both}>(c) }}")
    assert_refused(model, errors.InvalidGraph, "cycle")


def test_nesting_is_bounded():
    graph = b""
    for _ in range(500):
        attribute = field(1, b"then_branch") + field(6, graph)
        graph = field(1, field(4, b"If") + field(5, attribute))
    assert_refused(field(7, graph), errors.InvalidGraph, "graphs nest more than 64 deep")

    declared = b""
    for _ in range(500):
        declared = field(4, field(1, declared))
    assert_refused(field(7, field(11, field(1, b"x") + field(2, declared))), errors.InvalidGraph, "types nest")


def test_fused_nodes_become_shared_functions(tmp_path):
    layers = " ".join(f"m{i} = MatMul(x{i}, w{i})  a{i} = Add(m{i}, b)  x{i + 1} = Relu(a{i})" for i in range(2))
    w0, w1, x = np.random.default_rng(0).standard_normal((3, 3, 3), np.float32)
    model = parse(f"(float[3,3] x0) => (float[3,3] x2) {{ {layers} }}", w0=w0, w1=w1, b=X)
    assert_gives(model, np.maximum(np.maximum(x @ w0 + X, 0) @ w1 + X, 0), tmp_path, x0=x)
    saved = onnx.load(save(model, tmp_path, Level.ORT_ENABLE_EXTENDED))
    (function,) = saved.functions
    assert [(node.domain, node.op_type) for node in saved.graph.node] == [(function.domain, function.name)] * 2


def test_writing_over_the_source(tmp_path):
    weights = np.arange(30_000, dtype=np.float32).reshape(-1, 3)
    path = str(tmp_path / "model.onnx")
    onnx.save(parse("(float[3] x) => (float[10000,3] y) { y = Add(x, w) }", w=weights), path)
    assert_same(session(path, save_to=path).run(None, {"x": X}), [X + weights])
    assert_same(run_in_ort(path, x=X), X + weights)
    assert [file.name for file in tmp_path.iterdir()] == ["model.onnx"]
