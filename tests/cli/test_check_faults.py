"""`tenspeed check` in a build with the faults of tests/check/planted_faults.cpp."""

import numpy as np
import onnx
import pytest

from support import parse, relative_l2, run_in_ort

CPU = ["--provider", "CPUExecutionProvider"]
FAULTY = ["--provider", "FaultyExecutionProvider"]
SQUARE = np.random.default_rng(0).normal(scale=0.3, size=(12, 12)).astype(np.float32)

WRONG_IN_A_PASS = "[first] t = Transpose<perm=[1,0,2]>(b)  [culprit] c = Transpose<perm=[0,2,1]>(t)"
WRONG_IN_A_FUSION = "s = Mul(b, factor)  g = Sigmoid(s)  [culprit] c = Mul(b, g)"
WRONG_IN_A_KERNEL = "[culprit] c = Softmax(b)"


@pytest.fixture
def faulty(cli, build_folder):
    cli.program = build_folder / "tests/check/faulty_tenspeed"
    return cli


def around(middle, ending="y = Sin(d)", output="float[?,?,?]"):
    """Sound nodes before `middle`, which makes c of b, and after it."""
    return parse(
        f"""(float[12,12,12] x) => ({output} y) {{
            a = MatMul(x, w)  b = Softsign(a)  {middle}  d = MatMul(c, w)  {ending} }}""",
        w=SQUARE,
        axes=[0],
        factor=np.float32(1.702),
    )


def only_fault(result):
    [finding] = [finding for finding in result["findings"] if finding["fails"]]
    assert result["ok"] is False
    return finding


def pick(finding, *keys):
    return tuple(finding[key] for key in keys)


def test_a_model_that_meets_no_fault_passes(faulty):
    faulty.save(around("c = Relu(b)"))
    result = faulty("check", "model.onnx")
    assert result["findings"] == []
    assert "FaultyExecutionProvider" in [run["provider"] for run in result["runs"]]


def test_a_faulty_pass_is_named_with_its_level_node_error_and_switch(faulty):
    faulty.save(around(WRONG_IN_A_PASS))
    x = np.random.default_rng(1).normal(size=(12, 12, 12)).astype(np.float32)
    np.save(faulty.folder / "x.npy", x)
    result = faulty("check", "model.onnx", "--input", "x=x.npy", status=1)
    fault = only_fault(result)
    assert pick(fault, "kind", "pass_name", "level", "node") == ("pass", "merge_transposes", "basic", "culprit")
    assert fault["nodes"] == ["first", "culprit"]
    b = x @ SQUARE / (1 + abs(x @ SQUARE))
    assert fault["error"] == pytest.approx(relative_l2(b.transpose(2, 0, 1), b.transpose(1, 2, 0)), rel=1e-4)
    assert [run["verdict"] for run in result["runs"][:5]] == ["agrees"] + 4 * ["wrong"]
    assert fault["option"] == "--config tenspeed.disable_passes=merge_transposes"
    assert faulty("check", "model.onnx", *fault["option"].split())["ok"]


def test_the_switch_keeps_the_passes_that_were_off_already(faulty):
    faulty.save(around(WRONG_IN_A_PASS))
    fault = only_fault(faulty("check", "model.onnx", "--config", "tenspeed.disable_passes=fuse_gelu", status=1))
    assert fault["option"] == "--config tenspeed.disable_passes=fuse_gelu,merge_transposes"


def test_the_pass_that_only_leads_to_the_faulty_one_is_not_blamed(faulty):
    faulty.save(around("t = Transpose<perm=[1,0,2]>(b)  c = com.microsoft.FusedMatMul<transA=1>(t, w)"))
    fault = only_fault(faulty("check", "model.onnx", status=1))
    assert pick(fault, "level", "pass_name") == ("extended", "merge_transposes")


def test_a_kernel_that_is_wrong_on_wide_vectors_is_avoided_by_the_instruction_set(faulty):
    faulty.save(around("[culprit] c = ReduceMin(b, axes)"))
    if faulty("info", "model.onnx", "--report")["report"]["instruction_set"] == "baseline":
        pytest.skip("this machine has one instruction set")
    fault = only_fault(faulty("check", "model.onnx", status=1))
    assert pick(fault, "kind", "node", "option") == ("kernel", "culprit", "--config tenspeed.isa=baseline")


def test_a_fusion_that_misleads_its_kernel_is_named(faulty):
    faulty.save(around(WRONG_IN_A_FUSION))
    fault = only_fault(faulty("check", "model.onnx", status=1))
    assert pick(fault, "kind", "pass_name", "level", "node") == ("fusion", "fuse_silu", "extended", "culprit")
    assert faulty("check", "model.onnx", *fault["option"].split())["ok"]


def test_a_faulty_kernel_is_named(faulty):
    faulty.save(around(WRONG_IN_A_KERNEL))
    fault = only_fault(faulty("check", "model.onnx", status=1))
    assert pick(fault, "kind", "kernel", "level", "nodes", "pass_name") == (
        "kernel",
        "softmax",
        "none",
        ["culprit"],
        "",
    )
    assert faulty("check", "model.onnx", *fault["option"].split())["ok"]


def test_a_pass_that_is_wrong_only_for_open_sizes_is_named(faulty):
    faulty.save("(float[n,6] x) => (float[?,?] y) { a = Sin(x)  [culprit] b = Reshape(a, to)  y = Cos(b) }", to=[-1, 3])
    fault = only_fault(faulty("check", "model.onnx", status=1))
    assert pick(fault, "pass_name", "nodes", "error") == ("fold_reshape_target", ["culprit"], "Infinity")


def test_a_kernel_that_is_wrong_only_after_a_view_is_named(faulty):
    faulty.save(around("[view] t = Transpose(b)  [culprit] c = ReduceMax(t, axes)"))
    fault = only_fault(faulty("check", "model.onnx", status=1))
    assert pick(fault, "kind", "level", "kernel", "nodes") == ("layout", "layout", "reduce", ["view", "culprit"])
    assert faulty("check", "model.onnx", *fault["option"].split())["ok"]


@pytest.mark.parametrize("flags", [[], FAULTY])
@pytest.mark.parametrize("op", ["Tanh", "Atan"], ids=["always", "after_the_first_run"])
def test_a_faulty_provider_is_named(faulty, op, flags):
    faulty.save(around(f"r = Relu(b)  [culprit] c = {op}(r)"))
    result = faulty("check", "model.onnx", *flags, status=1)
    fault = only_fault(result)
    assert pick(fault, "kind", "provider", "kernel", "nodes") == ("provider", FAULTY[1], "faulty_unary", ["culprit"])
    assert fault["error"] == pytest.approx(0.01, rel=1e-3)
    assert {run["provider"] for run in result["runs"] if run["verdict"] == "wrong"} == {FAULTY[1]}
    assert fault["option"].split() == CPU
    assert faulty("check", "model.onnx", *CPU)["ok"]


def test_a_kernel_that_throws_is_a_finding(faulty):
    faulty.save(around("[culprit] c = Sinh(b)"))
    result = faulty("check", "model.onnx", status=1)
    assert result["runs"][-1]["verdict"] == "fails"
    assert pick(only_fault(result), "node", "error") == ("culprit", "Infinity")
    assert "the device is lost" in only_fault(result)["message"]


def test_of_two_faults_the_first_is_named_and_not_what_it_spoils(faulty):
    faulty.save(around(WRONG_IN_A_KERNEL, "e = Exp(d)  [later] y = Softmax(e)"))
    assert only_fault(faulty("check", "model.onnx", status=1))["node"] == "culprit"


def test_a_fault_is_found_behind_drift_that_is_larger(faulty):
    """The sine of a huge number makes noise of any rounding."""
    text = """(float[12,12] x) => (float[12,12] y) {
        a = Erf(x)  b = Mul(a, huge)  c = Sin(b)  d = MatMul(c, w)  [culprit] y = Tanh(d) }"""
    faulty.save(text, w=SQUARE, huge=np.float32(1e8))
    result = faulty("check", "model.onnx", status=1)
    assert result["runs"][0]["verdict"] == "drifts" and result["runs"][0]["error"] > 0.1
    assert only_fault(result)["nodes"] == ["culprit"]


def test_a_kernel_that_a_fusion_replaces_is_not_blamed_at_that_level(faulty):
    """Attention has a softmax of its own. The drift leads the search to the nodes around it."""
    text = """(float[1,12,12] x) => (float[1,12,12] y) {
        a = Erf(x)  b = Mul(a, huge)  c = Sin(b)  s = MatMul(c, x)  p = Softmax(s)  y = MatMul(p, x) }"""
    faulty.save(text, huge=np.float32(1e8))
    runs = faulty("check", "model.onnx", *CPU, status=1)["runs"]
    assert [run["verdict"] for run in runs[:5]] == ["wrong", "wrong", "drifts", "drifts", "drifts"]


def test_a_fault_is_found_although_the_labels_come_out_right(faulty):
    faulty.save(around("[culprit] c = Tanh(b)", "y = ArgMax<axis=2>(d)", "int64[?,?,?]"))
    result = faulty("check", "model.onnx", *FAULTY, status=1)
    assert result["runs"][-1]["error"] == 0
    assert only_fault(result)["node"] == "culprit"


def test_a_fault_is_found_deep_in_a_long_graph(faulty):
    steps = [f"v{i + 1} = {'Softsign' if i % 2 else 'Sin'}(v{i})" for i in range(300)]
    steps[211] = "[culprit] v212 = Softmax(v211)"
    faulty.save(f"(float[3,12] v0) => (float[3,12] v300) {{ {' '.join(steps)} }}")
    assert only_fault(faulty("check", "model.onnx", status=1))["nodes"] == ["culprit"]


def test_a_fault_is_found_inside_an_if_inside_a_loop(faulty):
    text = """(float[2,12] x) => (float[2,12] y) {
        [turns] y = Loop(count, , x) <body = body(int64 i, bool go, float[2,12] v) => (bool on, float[2,12] next) {
            on = Identity(go)
            late = Greater(i, two)
            [choice] next = If(late) <
                then_branch = yes() => (float[2,12] p) { m = MatMul(v, w)  [culprit] p = Softmax(m) },
                else_branch = no() => (float[2,12] q) { q = Sin(v) }>
        }> }"""
    faulty.save(text, w=SQUARE, count=np.int64(5), two=np.int64(2))
    fault = only_fault(faulty("check", "model.onnx", "--repro", "repro.onnx", status=1))
    assert pick(fault, "nodes", "within", "kernel") == (["culprit"], "choice", "softmax")
    assert [node.op_type for node in onnx.load(faulty.folder / "repro.onnx").graph.node] == ["Softmax"]


@pytest.mark.parametrize(
    ("middle", "ops", "shape"),
    [
        (WRONG_IN_A_KERNEL, ["Softmax"], [1, 1, 9]),
        (WRONG_IN_A_FUSION, ["Mul", "Sigmoid", "Mul"], [1, 1, 1]),
        (WRONG_IN_A_PASS, ["Transpose", "Transpose"], None),
    ],
)
def test_the_repro_is_one_small_file_that_shows_the_same_fault(faulty, middle, ops, shape):
    faulty.save(around(middle))
    result = faulty("check", "model.onnx", "--repro", "repro.onnx", status=1)
    assert result["repro"] == "repro.onnx"
    repro = onnx.load(faulty.folder / "repro.onnx")
    onnx.checker.check_model(repro, full_check=True)
    assert [node.op_type for node in repro.graph.node] == ops
    right = run_in_ort(repro)
    assert list(right.shape) == shape if shape else right.size == 2
    [wrong] = faulty("run", "repro.onnx")["outputs"].values()
    assert wrong["shape"] != list(right.shape) or relative_l2(wrong["data"], right) > 1e-3
    again = only_fault(faulty("check", "repro.onnx", status=1))
    assert pick(again, "kind", "node", "option") == pick(only_fault(result), "kind", "node", "option")


def test_a_terminal_shows_the_fault_and_what_to_do(faulty):
    faulty.save(around(WRONG_IN_A_PASS))
    status, shown = faulty.on_terminal("check", "model.onnx")
    assert status == 1
    assert "wrong: from node 'culprit' (Transpose)" in shown
    assert "The cause is the pass 'merge_transposes'.\n  To avoid it: --config tenspeed.disable_passes=" in shown
