import numpy as np
import onnx
import pytest
from explained import HOSTILE, Page, explained, named, ones, small_cnn, with_hostile_names

import tenspeed
from support import Level, parse
from tenspeed.diagnose import explain


@pytest.fixture(scope="module")
def cnn(tmp_path_factory):
    path = tmp_path_factory.mktemp("explain") / "page.html"
    return explained(small_cnn(), path, shapes={"x": (2, 8, 16, 16)}), Page(path)


def page_of(model, folder, **options):
    explained(model, folder / "page.html", **options)
    return Page(folder / "page.html")


def findings(result, kind):
    return [finding for finding in result["findings"] if finding["kind"] == kind]


def test_steps_have_their_work_and_their_traffic(cnn):
    result, _ = cnn
    steps = {step["node"]: step for step in result["steps"] if step["role"] == "kernel"}
    assert list(steps) == ["conv", "pointwise"]
    pixels = 2 * 16 * 16
    assert steps["conv"]["flops"] == 2 * pixels * 16 * 8 * 9
    assert steps["conv"]["bytes"] == 4 * (pixels * 8 + 16 * 8 * 9 + pixels * 16)
    assert steps["pointwise"]["flops"] == 2 * pixels * 16 * 16
    assert all(step["ms"] > 0 and step["calls"] == 1 for step in result["steps"])
    assert (result["nodes_before"], result["nodes_after"], result["runs"]) == (6, 3, 3)
    assert result["inputs"] == {"x": "float32 [2,8,16,16]"}
    assert result["weight_bytes"] == 4 * (16 * 8 * 9 + 16 * 16)


def test_a_step_is_held_against_the_measured_peaks(cnn):
    result, _ = cnn
    (peaks,) = result["peaks"]
    assert peaks["cache_gb_per_second"] > 0 and peaks["integer_gops_per_second"] is None
    for step in result["steps"]:
        if step["flops"] == 0:
            assert step["bound"] is None
            continue
        roof = min(peaks["gflops_per_second"], peaks["memory_gb_per_second"] * step["flops"] / step["bytes"])
        assert step["share_of_roof"] == pytest.approx(step["flops"] / step["ms"] / 1e6 / roof, rel=0.01, abs=1e-4)


def test_an_integer_product_has_a_roof_of_its_own():
    model = named("(uint8[64,64] x) => (int32[] y) { y = MatMulInteger(x, w) }", w=np.ones((64, 64), np.int8))
    result = explained(model)
    assert [step["integer"] for step in result["steps"]] == [True]
    assert result["peaks"][0]["integer_gops_per_second"] > 0


def test_the_graphs_say_what_became_of_each_node(cnn):
    _, page = cnn
    before, after = page.data["before"], page.nodes("after")
    sources = {name: [before[index]["name"] for index in node["sources"]] for name, node in after.items()}
    assert sources == {"conv": ["conv", "relu"], "pointwise": ["pointwise", "sum"], "y": ["y"]}
    assert [node["kind"] for node in after.values()] == ["fused", "fused", "operator"]
    # Both have the shapes of this run, though the model leaves the batch open.
    assert page.nodes("before")["relu"]["outputs"][0][:2] == ["relu", "float32 [2,16,16,16]"]
    assert after["y"]["outputs"][0][1] == "float32 [2,4096]"
    makers = [page.data["after"][index]["name"] if index >= 0 else None for *_, index in after["pointwise"]["inputs"]]
    assert makers == ["conv", None, "conv"]


def test_the_copy_back_from_channels_last_is_a_step(cnn):
    result, _ = cnn
    copy = result["steps"][-1]
    assert (copy["node"], copy["role"], copy["bytes"]) == ("y", "layout_copy", 2 * 4 * 2 * 4096)


def test_memory_follows_the_lives_of_tensors_across_segments():
    model = named(
        """(double[1000] x) => (double[] y, int64[] where) {
            kept = Neg(x)
            brief = Abs(kept)
            total = ReduceSum(brief)
            where = NonZero(total)
            y = Add(kept, total)
        }"""
    )
    result = explained(model, inputs={"x": np.ones(1000)})
    held = {step["node"]: step["host_bytes"] for step in result["steps"]}
    assert held == {"kept": 8000, "brief": 16000, "total": 16008, "where": 8016, "y": 16016}
    assert result["peak_bytes"] == 16016


def test_a_result_that_is_written_in_place_counts_once():
    model = named("(float[100,100] x) => (float[] y) { a = Softmax(x)  b = Softmax(a)  y = Softmax(b) }")
    assert [step["host_bytes"] for step in explained(model)["steps"]] == [40000, 40000, 80000]


def test_a_lookup_reads_only_its_rows():
    model = named("(int64[4] ids) => (float[] y) { y = Gather(table, ids) }", table=ones(1000, 8))
    (step,) = explained(model)["steps"]
    assert step["bytes"] == 4 * 8 + 2 * 4 * 8 * 4


def test_nodes_of_subgraphs_are_shown_and_counted(tmp_path):
    model = parse(
        """(float[2000] x, bool flag) => (float[] y) {
            looped = Loop(five, "", x) <body = body (int64 i, bool go, float[2000] v) => (bool on, float[] w) {
                on = Identity(go)
                w = Sin(v)
            }>
            y = If(flag) <then_branch = a () => (float[] p) { p = Cos(looped) },
                          else_branch = b () => (float[] q) { q = Cos(x) }>
        }""",
        five=np.int64(5),
    )
    page = page_of(model, tmp_path, inputs={"flag": np.array(True)})
    assert [(step["op"], step["calls"]) for step in page.data["steps"]] == [("Sin", 5), ("Cos", 1)]
    taken = page.data["steps"][1]["node"]
    for graph in ("before", "after"):
        nodes = page.nodes(graph)
        assert [nodes[name]["scope"] for name in ("Sin_1", "Cos_0", "Cos_0 #2")] == ["Loop_0", "If_1", "If_1"]
        assert page.data[graph][nodes[taken]["inputs"][0][2]]["name"] == "Loop_0"
        assert all(maker < index for index, node in enumerate(page.data[graph]) for *_, maker in node["inputs"])


def test_plain_kernels_are_named_with_their_type():
    (finding,) = findings(explained(named("(double[5000] x) => (double[] y) { y = Atan(x) }")), "plain_kernels")
    assert finding["text"] == "100% of the time is in 1 node with no tuned kernel: Atan of float64."
    assert (finding["share"], finding["nodes"]) == (1, ["y"])


def test_weights_among_the_inputs_are_pointed_out():
    model = named("(float[2000] x, float[2000] w) => (float[] y) { y = Mul(x, w) }", w=ones(2000))
    assert findings(explained(model), "overridable_weights")[0]["nodes"] == ["y"]


def test_settings_that_slow_it_down_come_first():
    options = tenspeed.SessionOptions()
    options.graph_optimization_level = Level.ORT_ENABLE_BASIC
    options.add_session_config_entry("tenspeed.disable_passes", "fuse_gelu")
    first, second, *_ = explained(named("(float[9] x) => (float[] y) { y = Neg(x) }"), sess_options=options)["findings"]
    assert "nothing is fused" in first["text"]
    assert second["text"] == "The options turn off fuse_gelu."


def test_work_that_is_random_is_pointed_out():
    model = named(
        """(float[100000,1] x) => (float[] y) {
            noise = RandomUniform<shape=[100000]>()
            keep = Less(noise, half)
            rows = Compress<axis=0>(x, keep)
            y = MatMul(rows, w)
        }""",
        half=np.float32(0.5),
        w=ones(1, 2),
    )
    assert "a different amount of work" in findings(explained(model), "noise")[0]["text"]


def test_a_model_that_computes_nothing(tmp_path):
    page = page_of(named("(float[3] x) => (int64[] y) { y = Shape(x) }"), tmp_path)
    assert page.data["steps"] == []
    assert "No kernel runs" in page.data["findings"][-1]["text"]


def test_values_that_are_no_numeric_tensors(tmp_path):
    model = named(
        "(string[2] s, float[4] x) => (string[] t, seq(float[]) l) { t = StringConcat(s, s)  l = SplitToSequence(x) }"
    )
    assert [step["node"] for step in page_of(model, tmp_path).data["steps"]] == ["t", "l"]


@pytest.mark.parametrize("name", [HOSTILE, "<!--<script>", '")page"; @data@ \\ \u2028 \0 \U0001f600'])
def test_names_stay_text(tmp_path, cnn, name):
    page = page_of(with_hostile_names(name), tmp_path)
    assert page.tags == cnn[1].tags
    assert "<" not in page.scripts["data"]
    assert list(page.nodes("after")) == [name, "y"]
    assert list(page.data["inputs"]) == [f"{name} in"]


def test_a_name_that_is_not_utf8_is_replaced(tmp_path):
    model = named("(float[9] x) => (float[] y) { QQQQ = Neg(x)  y = Softmax(QQQQ) }").SerializeToString()
    explain(model.replace(b"QQQQ", b"Q\xff\xfeQ"), tmp_path / "page.html", seconds=0)
    assert list(Page(tmp_path / "page.html").nodes("before")) == ["Q\ufffd\ufffdQ", "y"]


def test_the_page_needs_nothing_else_and_keeps_the_licences(cnn):
    _, page = cnn
    assert not any("src" in attributes or "href" in attributes for _, attributes in page.tags)
    assert any(attributes.get("content", "").startswith("default-src 'none'") for _, attributes in page.tags)
    assert "Chris Pettitt" in page.scripts["layout-worker"] and "Dojo Foundation" in page.scripts["layout-worker"]


def test_the_page_never_replaces_the_model(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(small_cnn(), path)
    (tmp_path / "link.html").symlink_to(path)
    for output in (path, tmp_path / "link.html"):
        with pytest.raises(Exception, match=r"model\.onnx needs"):
            explain(path, output)
    assert onnx.load(path) == small_cnn()


def test_a_failed_run_names_the_inputs_and_leaves_the_old_page(tmp_path):
    (tmp_path / "page.html").write_text("old")
    model = named("(float[n] a, float[m] b) => (float[] y) { y = Add(a, b) }")
    with pytest.raises(Exception, match=r"node 'y' \(Add\).*the inputs were 'a' float32 \[2\], 'b' float32 \[3\]"):
        explained(model, tmp_path / "page.html", shapes={"a": [2], "b": [3]})
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("page.html", "old")]


@pytest.mark.parametrize("seconds", [-1, float("nan")])
def test_a_bad_time_is_refused(seconds):
    with pytest.raises(Exception, match="from 0 seconds up"):
        explain(small_cnn().SerializeToString(), seconds=seconds)


def test_progress_is_heard_and_can_end_the_work():
    heard = []

    def listen(task, done, total):
        heard.append(task)
        if task == "timing" and done > 0:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        explained(small_cnn(), progress=listen)
    assert heard == ["loading", "loading", "timing", "timing"]
