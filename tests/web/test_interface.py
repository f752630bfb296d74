"""The package as a program meets it, in every place where it runs."""

import re
import shutil
from http.server import ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import numpy as np
import onnx
import pytest
from places import PLACES, case, outputs_of, to_base64

from examples.web.serve import make_handler
from support import call, parse

CHECKS = re.findall(r"^  async (\w+)\(", (Path(__file__).parent / "program/checks.js").read_text(), re.MULTILINE)


def scale_model():
    text = "(float[n,3] x) => (float[n,3] y, float sum) { y = Mul(x, w)  sum = ReduceSum<keepdims=0>(y) }"
    return parse(text, w=np.float32([1, 2, 3]))


def models():
    external = scale_model()
    onnx.external_data_helper.set_external_data(external.graph.initializer[0], "w.bin")
    external.graph.initializer[0].ClearField("raw_data")
    return {
        "scale": scale_model(),
        "external": external,
        "unknown": parse("(float[1] x) => (float[1] y) { y = com.microsoft.Frobnicate(x) }"),
        "text": parse(
            """(string[2] s, float[1,2] p) => (string[2] upper, seq(map(int64, float)) map) {
                upper = StringNormalizer<case_change_action="UPPER">(s)
                map = ai.onnx.ml.ZipMap<classlabels_int64s=[3, 7]>(p) }"""
        ),
        "fill": parse(
            """(int64[1] shape) => (float last) {
                ones = ConstantOfShape<value=float[1] {1}>(shape)
                sums = CumSum(ones, axis)
                last = ReduceMax<keepdims=0>(sums) }""",
            axis=np.int64(0),
        ),
        "network": parse(
            "(float[1,16,h,w] x) => (float[] y) { c = Conv(x, k)  r = Relu(c)  y = Softmax<axis=1>(r) }",
            k=np.ones((32, 16, 3, 3), np.float32),
        ),
    }


@pytest.fixture(scope="module", params=PLACES)
def failures(request, program):
    onnx.save(scale_model(), program.folder / "scale.onnx")
    encoded = {name: to_base64(model.SerializeToString()) for name, model in models().items()}
    return program.perform(PLACES[request.param], "check", {"maxMemory": 2**28}, models=encoded)


@pytest.mark.parametrize("check", CHECKS)
def test_package(failures, check):
    assert failures[check] is None, failures[check]


SCALE_CASE = case(scale_model(), {"x": np.ones((1, 3), np.float32)})


def run_scale(program, place, **wasm):
    (answer,) = program.perform(place, "answer", wasm, cases=[SCALE_CASE])
    return answer


@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
def test_threads_only_where_memory_can_be_shared(program, place):
    assert run_scale(program, place, numThreads=3)["threads"] == (3 if place.isolated else 1)


@pytest.mark.parametrize("place", ["node", "isolated_page", "proxy"])
def test_files_of_the_engine_can_lie_elsewhere(program, dist, place):
    shutil.copytree(dist, program.folder / "assets", dirs_exist_ok=True)
    assert outputs_of(run_scale(program, PLACES[place], wasmPaths="assets"))[1] == 6
    assert "env.wasm.wasmPaths" in run_scale(program, PLACES[place], wasmPaths="nowhere")["error"]


def test_a_missing_worker_is_an_error(program, dist):
    shutil.copytree(dist, program.folder / "incomplete", ignore=shutil.ignore_patterns("worker.js"))
    assert "worker.js: the worker failed" in run_scale(program, PLACES["proxy"], wasmPaths="incomplete")["error"]


@pytest.mark.parametrize("place", ["isolated_page", "proxy"])
def test_files_of_the_engine_can_come_from_another_origin(program, dist, place):
    class Handler(make_handler({"": dist}, isolated=False)):
        def end_headers(self):
            self.send_header("Access-Control-Allow-Origin", "*")
            super().end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        answer = run_scale(program, PLACES[place], wasmPaths=f"http://127.0.0.1:{server.server_port}/")
        server.shutdown()
    assert (outputs_of(answer)[1], answer["threads"]) == (6, 2)


@pytest.mark.parametrize("place", ["node", "isolated_page"])
def test_the_engine_starts_anew_after_a_trap(program, place):
    trapped, answer = program.perform(PLACES[place], "trap", cases=[SCALE_CASE, SCALE_CASE])
    assert "must be created again: unreachable" in trapped["error"]
    assert outputs_of(answer)[1] == 6


@pytest.mark.parametrize("place", ["node", "page"])
def test_memory_beyond_2_gib_is_usable(program, place):
    """Two sessions' arenas fill the lower half of the addresses, so the third's model and weights lie above."""
    text = """(int64[1] shape, float[1] x) => (float y) {
        e = Expand(x, shape)  s = Neg(e)  y = ReduceMax<keepdims=0>(s) }"""
    filler = case(parse(text), {"shape": np.int64([280_000_000]), "x": np.float32([-7])})
    weights = np.arange(2048 * 4096, dtype=np.float32).reshape(2048, 4096) % 5
    onnx.save(parse("(float[1,2048] x) => (float[] y) { y = MatMul(x, w) }", w=weights), program.folder / "high.onnx")
    high = case("high.onnx", {"x": np.ones((1, 2048), np.float32)})
    answers, memory = program.perform(PLACES[place], "hoard", cases=[filler, filler, high])
    assert memory["used"] > 2**31 + weights.nbytes
    assert [outputs_of(answer)[0].tolist() for answer in answers] == [7, 7, [weights.sum(0).tolist()]]


def test_node_keeps_its_flags_and_globals_to_itself(program):
    onnx.save(scale_model(), program.folder / "scale.onnx")
    script = """import { env, InferenceSession } from 'tenspeed';
        env.wasm.numThreads = 2;
        console.log((await InferenceSession.create('scale.onnx')).report.threads, typeof Worker);"""
    assert call("node", "--input-type=module", "-e", script, cwd=program.folder, timeout=120) == "2 undefined\n"


def test_modules_are_under_4_mb(dist):
    sizes = {path.name: path.stat().st_size for path in dist.glob("*.wasm")}
    assert len(sizes) == 2 and max(sizes.values()) < 4_000_000, sizes


def test_types_accept_right_programs_and_refuse_wrong_ones(program):
    call("tsc", "--noEmit", "--strict", "--target", "es2022", "--module", "node16", "typed.ts", cwd=program.folder)
