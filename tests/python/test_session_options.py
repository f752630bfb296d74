"""The options that change what a session loads or computes, run_async, and pickling."""

import copy
import pickle
import queue

import numpy as np
import onnx
import pytest

import tenspeed
from support import parse
from tenspeed.capi.onnxruntime_pybind11_state import InvalidArgument, NotImplemented

WEIGHTS = np.arange(2048, dtype=np.float32)
ONES = np.ones((1, 2048), np.float32)


def scaling():
    return parse("(float[n,2048] x) => (float[n,2048] y) { y = Mul(x, w) }", w=WEIGHTS)


def load(model, options):
    return tenspeed.InferenceSession(model.SerializeToString(), options)


@pytest.mark.parametrize("by", ["name", "denotation"])
def test_an_overridden_dimension_is_fixed(by, tmp_path):
    model = scaling()
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    for size in (1, 2):
        options = tenspeed.SessionOptions()
        options.add_session_config_entry("tenspeed.cache_dir", str(tmp_path))
        getattr(options, f"add_free_dimension_override_by_{by}")("n" if by == "name" else "DATA_BATCH", size)
        session = load(model, options)
        assert session.get_inputs()[0].shape == [size, 2048]
    with pytest.raises(InvalidArgument, match=r"must be float32 \[2,2048\]"):
        session.run(None, {"x": ONES})


def test_an_initializer_is_replaced_by_one_of_its_type(tmp_path):
    options = tenspeed.SessionOptions()
    options.add_session_config_entry("tenspeed.cache_dir", str(tmp_path))
    for factor in (2, 3):
        options.add_initializer("w", tenspeed.OrtValue.ortvalue_from_numpy(factor * WEIGHTS))
        assert (load(scaling(), options).run(None, {"x": ONES})[0] == factor * WEIGHTS).all()
    options.add_initializer("w", tenspeed.OrtValue.ortvalue_from_numpy(WEIGHTS[:5]))
    with pytest.raises(InvalidArgument, match=r"initializer 'w': its replacement must be float32 \[2048\], got"):
        load(scaling(), options)


@pytest.mark.parametrize("supplied", ["tensors", "files"])
def test_external_data_may_come_from_memory(supplied, tmp_path):
    onnx.save(model := scaling(), tmp_path / "m.onnx", save_as_external_data=True, location="w.bin")
    data = bytearray((tmp_path / "w.bin").read_bytes())
    options = tenspeed.SessionOptions()
    if supplied == "files":
        options.add_external_initializers_from_files_in_memory(["w.bin"], [data], [len(data)])
    else:
        options.add_external_initializers(["w"], [tenspeed.OrtValue.ortvalue_from_numpy(WEIGHTS)])
    assert (load(model, options).run(None, {"x": ONES})[0] == WEIGHTS).all()


@pytest.mark.parametrize("flush", [False, True])
def test_denormals_are_flushed_on_request_by_every_thread_and_only_during_the_run(flush):
    options = tenspeed.SessionOptions()
    options.add_session_config_entry("session.set_denormal_as_zero", str(int(flush)))
    tiny = np.full(1 << 20, 1e-40, np.float32)
    (y,) = load(parse("(float[n] x) => (float[n] y) { y = Add(x, x) }"), options).run(None, {"x": tiny})
    assert np.count_nonzero(y) == (0 if flush else tiny.size)
    assert (tiny + tiny).all()


def test_an_entry_that_cannot_be_honoured_is_refused():
    options = tenspeed.SessionOptions()
    options.add_session_config_entry("ep.context_enable", "1")
    with pytest.raises(NotImplemented, match=r"ep\.context_enable"):
        load(scaling(), options)


def test_a_seed_makes_random_operators_repeatable():
    session = load(parse("() => (float[8] y) { y = RandomNormal<shape=[8]>() }"), None)
    draws = []
    for _ in range(2):
        tenspeed.set_seed(7)
        draws.append([session.run(None, {})[0].tolist() for _ in range(2)])
    assert draws[0] == draws[1]
    assert draws[0][0] != draws[0][1]


def test_the_log_goes_to_the_callback(capfd):
    messages = []
    tenspeed.set_default_logger_callback(lambda *fields: messages.append(fields), 1)
    try:
        load(scaling(), tenspeed.SessionOptions(logid="mine"))
    finally:
        tenspeed.set_default_logger_callback(None)
        tenspeed.set_default_logger_severity(2)
    assert messages[-1][:3] == (1, "tenspeed", "mine")
    assert "1 nodes" in messages[-1][4]
    assert capfd.readouterr().err == ""


def test_run_async_reports_outputs_and_failures():
    session, answers = load(scaling(), None), queue.Queue()
    session.run_async(["y"], {"x": ONES}, lambda *answer: answers.put(answer), "good")
    outputs, tag, error = answers.get(timeout=60)
    assert (outputs[0] == WEIGHTS).all() and (tag, error) == ("good", "")
    session.run_async(None, {"x": ONES[0]}, lambda *answer: answers.put(answer), "bad")
    outputs, tag, error = answers.get(timeout=60)
    assert (outputs, tag) == ([], "bad") and "input 'x' must be" in error


@pytest.mark.parametrize("source", ["path", "bytes"])
def test_a_pickled_session_has_the_options_that_it_was_loaded_with(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(scaling(), "m.onnx")
    options = tenspeed.SessionOptions(intra_op_num_threads=1)
    options.add_initializer("w", tenspeed.OrtValue.ortvalue_from_numpy(-WEIGHTS))
    session = tenspeed.InferenceSession("m.onnx" if source == "path" else scaling().SerializeToString(), options)
    options.add_initializer("w", tenspeed.OrtValue.ortvalue_from_numpy(WEIGHTS))
    monkeypatch.chdir("/")
    for twin in (pickle.loads(pickle.dumps(session)), copy.deepcopy(session)):
        assert (twin.run(None, {"x": ONES})[0] == -WEIGHTS).all()
        assert twin.report()["threads"] == 1


def test_a_session_whose_file_has_changed_is_not_pickled(tmp_path):
    onnx.save(scaling(), path := tmp_path / "m.onnx")
    session = tenspeed.InferenceSession(path)
    path.write_bytes(b"another model")
    with pytest.raises(RuntimeError, match=r"m\.onnx: the file has changed"):
        pickle.dumps(session)


def test_run_options_pickle():
    options = tenspeed.RunOptions()
    options.terminate = True
    options.add_run_config_entry("key", "value")
    twin = pickle.loads(pickle.dumps(options))
    assert (twin.terminate, twin.get_run_config_entry("key")) == (True, "value")
