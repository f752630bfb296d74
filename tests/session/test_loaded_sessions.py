"""What a session keeps of its model, and what it says about it."""

import os

import numpy as np
import pytest

from support import LEVELS, assert_same, parse, run_in_ort, session

CPU = "CPUExecutionProvider"
W = np.random.default_rng(0).standard_normal((64, 64)).astype(np.float32)
FEED = {"x": W[:3], "c": np.array(True)}


def model_with_every_kind_of_weight():
    """Packed, read in place, folded, returned, a default, in a subgraph, in an attribute, and read by a fallback."""
    model = parse(
        """(float[n,64] x, bool c, float[64] default) => (float[] y, float[] same, float[] z, float[] filled) {
            p = MatMul(x, packed)  q = Add(p, default)  g = Gather(table, rows)  flipped = Transpose(folded)
            r = MatMul(g, flipped)  y = Softmax<axis=0>(r)  same = Identity(returned)
            z = If(c) <then_branch = t () => (float[?,?] a) { a = Mul(q, inner) },
                       else_branch = e () => (float[?,?] b) { b = Neg(q) }>
            size = Shape<end=1>(x)  filled = ConstantOfShape<value = float[1] {7}>(size)
        }""",
        **{name: W / (8 + i) for i, name in enumerate(["packed", "table", "folded", "returned"])},
        default=W[0],
        inner=W[1],
        rows=np.array([5, 9]),
    )
    return model.SerializeToString()


@pytest.mark.parametrize("config", [{}, {"tenspeed.plain_kernels": "1"}])
@pytest.mark.parametrize("level", LEVELS)
def test_the_file_may_be_overwritten_or_cut_off_after_loading(tmp_path, level, config):
    data, path = model_with_every_kind_of_weight(), tmp_path / "model.onnx"
    path.write_bytes(data)
    opened, expected = session(path, level, config=config), run_in_ort(data, FEED)
    with path.open("r+b") as file:
        file.write(b"\xff" * len(data))
    assert_same(opened.run(None, FEED), expected)
    os.truncate(path, 0)
    assert_same(opened.run(None, FEED), expected)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_table_of_many_pages_is_copied_whole(tmp_path, threads):
    table, path = np.arange(2_700_001, dtype=np.int32), tmp_path / "model.onnx"
    path.write_bytes(parse("(int32[n] i) => (int32[n] y) { y = Gather(table, i) }", table=table).SerializeToString())
    opened = session(path, threads=threads)
    os.truncate(path, 0)
    np.testing.assert_array_equal(opened.run(None, {"i": table})[0], table)


def test_the_report_explains_a_missing_provider_and_a_fused_node():
    model = parse("(float[n,64] x) => (float[n,64] y) { p = MatMul(x, w)  q = Add(p, b)  y = Relu(q) }", w=W, b=W[0])
    for node, name in zip(model.graph.node, ["product", "bias", "relu"], strict=True):
        node.name = name
    report = session(model, providers=["QNNExecutionProvider"], config={"tenspeed.isa": "baseline"}).report()
    assert set(report) == {
        *("instruction_set", "precision", "precision_reason", "threads"),
        *("providers", "passes", "nodes", "copies", "cache", "gpu"),
    }
    assert (report["instruction_set"], report["copies"]) == ("baseline", [])
    missing, cpu = report["providers"]
    assert not missing["available"] and "no such provider" in missing["reason"]
    assert cpu == {"name": CPU, "available": True, "reason": ""}
    (node,) = report["nodes"]
    assert (node["op"], node["provider"], node["kernel"], node["refusals"]) == ("FusedMatMul", CPU, "gemm", [])
    assert node["sources"] == ["product", "bias", "relu"]


def test_the_report_lists_the_nodes_of_subgraphs():
    ops = [node["op"] for node in session(model_with_every_kind_of_weight()).report()["nodes"]]
    assert ops[ops.index("If") :][:3] == ["If", "Mul", "Neg"]


NEGATE = parse("(float[n] x) => (float[n] y) { y = Neg(x) }")


@pytest.mark.parametrize("key", ["tenspeed.strict", "session.disable_cpu_ep_fallback"])
def test_strict_mode_refuses_a_missing_provider_but_not_the_cpu_alone(key):
    with pytest.raises(Exception, match="QNNExecutionProvider is missing"):
        session(NEGATE, config={key: "1"}, providers=["QNNExecutionProvider", CPU])
    assert session(NEGATE, config={key: "1"}).get_providers() == [CPU]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"tenspeed.strikt": "1"}, "'tenspeed.strikt' is unknown; expected tenspeed.strict"),
        ({"tenspeed.strict": "yes"}, "must be 0 or 1, got 'yes'"),
        ({"tenspeed.isa": "sse9"}, "must be one of baseline, avx2, avxvnni, avx512, amx, got 'sse9'"),
        ({"tenspeed.precision": "fp8"}, "must be fp32, bf16 or fp16, got 'fp8'"),
    ],
)
def test_a_bad_config_entry_is_explained(config, message):
    with pytest.raises(Exception, match=message):
        session(NEGATE, config=config)


def test_the_environment_caps_the_instruction_set_unless_the_session_does(monkeypatch):
    best = session(NEGATE, config={"tenspeed.isa": "avx512"}).report()["instruction_set"]
    monkeypatch.setenv("TENSPEED_ISA", "baseline")
    assert session(NEGATE).report()["instruction_set"] == "baseline"
    assert session(NEGATE, config={"tenspeed.isa": "avx512"}).report()["instruction_set"] == best


def test_the_report_says_why_a_precision_is_not_used():
    report = session(NEGATE).report()
    assert (report["precision"], report["precision_reason"]) == ("fp32", "")
    report = session(NEGATE, config={"tenspeed.precision": "bf16", "tenspeed.isa": "baseline"}).report()
    assert report["precision"] == "fp32" and "bfloat16" in report["precision_reason"]
