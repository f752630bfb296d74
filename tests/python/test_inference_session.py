"""The Python interface, with ONNX Runtime's as the reference."""

import pickle
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest

import tenspeed
from support import parse, session
from tenspeed.capi import onnxruntime_pybind11_state as errors

CPU = "CPUExecutionProvider"
MODEL = parse("(float[n] x) => (float[n] negated, float[n] doubled) { negated = Neg(x)  doubled = Add(x, x) }")
BYTES = MODEL.SerializeToString()
COUNTER = parse("""(int64 trips) => (int64 total) <int64 zero = {0}, int64 one = {1}> {
    total = Loop(trips, "", zero) <body = body(int64 i, bool go, int64 sum) => (bool again, int64 next) {
        again = Identity(go)
        next = Add(sum, one)
    }>
}""")


def run_python(code, *arguments):
    command = [sys.executable, "-c", textwrap.dedent(code), *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "modèle.onnx").write_bytes(BYTES)
    return tmp_path / "modèle.onnx"


def test_loads_from_str_path_and_bytes(path):
    for source in (path, str(path), BYTES):
        opened = tenspeed.InferenceSession(source)
        assert opened.run(["doubled"], {"x": [1]})[0].tolist() == [2]
        assert opened._model_path == (None if source is BYTES else str(path))


@pytest.mark.parametrize(
    ("names", "expected"), [(None, [-1, 2]), ([], [-1, 2]), (("doubled", "negated"), [2, -1]), (["negated"], [-1])]
)
def test_outputs_come_in_the_order_asked_for(names, expected):
    outputs = session(MODEL).run(output_names=names, input_feed={"x": [1]})
    assert [output.item() for output in outputs] == expected


def test_describes_a_model_as_ort_does():
    model = parse(
        """(float[N,?,3] x, float16 half, seq(int64[2]) items, optional(float[2]) maybe, float[3] w)
           => (float[N,?,3] y) { y = Add(x, w) }""",
        w=np.float32([1, 2, 3]),
    )
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "past + 1"
    model.graph.output[0].type.tensor_type.shape.dim[0].dim_param = "past + 1"
    model.producer_name, model.domain, model.model_version = "maker", "org.example", 7
    model.doc_string, model.graph.doc_string = "of the model", "of the graph"
    onnx.helper.set_model_props(model, {"labels": "cat,dog"})
    ours, theirs = (engine.InferenceSession(model.SerializeToString()) for engine in (tenspeed, onnxruntime))
    for getter in ("get_inputs", "get_outputs", "get_overridable_initializers"):
        assert [repr(port) for port in getattr(ours, getter)()] == [str(port) for port in getattr(theirs, getter)()]
    for field, value in vars(ours.get_modelmeta()).items():
        assert value == getattr(theirs.get_modelmeta(), field)


def test_an_initializer_can_be_overridden():
    opened = session(parse("(float[1] x, float[1] w) => (float[1] y) { y = Add(x, w) }", w=np.float32([10])))
    assert opened.run(None, {"x": [1]})[0].tolist() == [11]
    assert opened.run(None, {"x": [1], "w": [20]})[0].tolist() == [21]


@pytest.mark.parametrize("enum", ["GraphOptimizationLevel", "ExecutionMode"])
def test_enums_match_ort(enum):
    ours, theirs = (getattr(engine, enum).__members__ for engine in (tenspeed, onnxruntime))
    assert {name: int(value) for name, value in ours.items()} == {name: int(value) for name, value in theirs.items()}


@pytest.mark.parametrize("options", ["SessionOptions", "RunOptions"])
def test_options_have_orts_defaults_and_refuse_a_misspelt_name(options):
    ours, theirs = getattr(tenspeed, options)(), getattr(onnxruntime, options)()
    for name in dir(ours):
        if not name.startswith(("_", "on_progress")) and not callable(value := getattr(ours, name)):
            assert value == getattr(default := getattr(theirs, name), "value", default), name
    with pytest.raises(AttributeError):
        ours.log_severity = 0


def test_config_entries_are_kept_and_pickled():
    options = tenspeed.SessionOptions()
    options.add_session_config_entry("key", "value")
    assert pickle.loads(pickle.dumps(options)).get_session_config_entry("key") == "value"
    with pytest.raises(RuntimeError, match="other"):
        options.get_session_config_entry("other")


def test_the_level_takes_effect_and_the_optimised_model_is_saved(tmp_path):
    model = parse("(float[1] x) => (float[1] y) { v = Neg(w)  y = Add(x, v) }", w=np.float32([1]))
    for level, operators in [("ORT_DISABLE_ALL", ["Neg", "Add"]), ("ORT_ENABLE_BASIC", ["Add"])]:
        session(model, tenspeed.GraphOptimizationLevel[level], save_to=tmp_path / "saved.onnx")
        assert [node.op_type for node in onnx.load(tmp_path / "saved.onnx").graph.node] == operators


def test_a_missing_provider_is_passed_over_and_reported():
    opened = session(MODEL, providers=[("QNNExecutionProvider", {"backend_path": "x"}), CPU])
    assert opened.get_providers() == [CPU]
    states = [(provider["name"], provider["available"]) for provider in opened.report()["providers"]]
    assert states == [("QNNExecutionProvider", False), (CPU, True)]


def test_provider_options_become_strings():
    opened = tenspeed.InferenceSession(BYTES, None, [CPU], [{"arena_extend_strategy": 1}])
    assert opened.get_provider_options() == {CPU: {"arena_extend_strategy": "1"}}
    opened.set_providers([CPU])
    assert opened.get_provider_options() == {CPU: {}}


def test_a_failed_set_providers_changes_nothing():
    opened = session(MODEL, config={"tenspeed.strict": "1"})
    with pytest.raises(errors.EPFail, match="QNN"):
        opened.set_providers(["QNNExecutionProvider"])
    assert opened.get_providers() == [CPU]
    assert opened.run(["negated"], {"x": [1]})[0].tolist() == [-1]


def test_the_list_of_available_providers_is_fresh():
    tenspeed.get_available_providers().clear()
    assert tenspeed.get_available_providers()[-1] == CPU


def test_can_be_subclassed():
    class Wrapper(tenspeed.capi.onnxruntime_inference_collection.InferenceSession):
        def __call__(self, **feed):
            return self.run(None, feed)[0]

    assert Wrapper(BYTES)(x=[1]).tolist() == [-1]


def test_eight_threads_share_a_session():
    opened = session(MODEL)

    def work(seed):
        for size in range(1, 200):
            x = np.full(size, seed, np.float32)
            np.testing.assert_array_equal(opened.run(["doubled"], {"x": x})[0], 2 * x)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def test_another_thread_can_terminate_a_run():
    opened = session(COUNTER)
    options = tenspeed.RunOptions()
    # The timer needs the GIL, so this would never end if the run held it.
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    with pytest.raises(errors.Fail, match="terminate"):
        opened.run(None, {"trips": 2**62}, options)
    options.terminate = False
    assert opened.run(None, {"trips": 3}, options) == [3]


def test_exits_cleanly_while_a_daemon_thread_runs(path):
    result = run_python(
        """
        import sys, threading, numpy, tenspeed
        session, started = tenspeed.InferenceSession(sys.argv[1]), threading.Event()
        def work(feed={"x": numpy.ones(10000, "float32")}):
            while True:
                session.run(None, feed)
                started.set()
        threading.Thread(target=work, daemon=True).start()
        started.wait()
        """,
        path,
    )
    assert (result.returncode, result.stderr) == (0, "")


def test_is_silent_and_imports_nothing_heavy(path):
    result = run_python(
        """
        import sys, tenspeed
        tenspeed.InferenceSession(sys.argv[1], providers=["QNNExecutionProvider"]).run(None, {"x": [1]})
        assert not {"ml_dtypes", "onnx", "onnxruntime"} & set(sys.modules)
        """,
        path,
    )
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_the_default_severity_applies_unless_a_session_names_one(capfd):
    tenspeed.set_default_logger_severity(0)
    try:
        tenspeed.InferenceSession(BYTES, tenspeed.SessionOptions(log_severity_level=4))
        assert capfd.readouterr().err == ""
        tenspeed.InferenceSession(BYTES)
        assert "tenspeed:" in capfd.readouterr().err
    finally:
        tenspeed.set_default_logger_severity(2)
