"""The pipeline stage, and tune, where there is a GPU."""

import gc
import json
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from gpu_support import CPU, CUDA, ENGINE, emulated_only, plain, real_only, to_gpu

import tenspeed
import tenspeed.gpu
from stage.staging import PROFILE, assert_three_streams_find_the_best, detector, picture, write_config
from support import assert_same, call, relative_l2
from tenspeed.capi.onnxruntime_pybind11_state import EPFail, InvalidArgument
from tenspeed.diagnose import tune
from tenspeed.stage import FrameMetadata, FramePacket, Stage, TensorView

EXACT = "".join(f"[tenspeed.provider_options.{name}]\nuse_tf32 = false\n" for name in (ENGINE, CUDA))
CACHES = 'engine_cache = "cache/engines"\ntiming_cache = "cache/timing"\n'


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def open_stage(keys="", backend="trt", dtype=np.float32, **listeners):
    return Stage(write_config(keys + PROFILE + EXACT, detector(dtype), backend), **listeners)


def arrays(packet):
    return [view.numpy() for view in packet.outputs.values()]


def expected(frame):
    return plain(detector(frame.dtype)).run(None, {"images": frame})


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(("backend", "provider"), [("onnxruntime_trt", ENGINE), ("auto", ENGINE), ("cuda", CUDA)])
def test_frames_and_outputs_may_lie_on_either_side(backend, provider, dtype):
    stage = open_stage(backend=backend, dtype=dtype)
    assert (stage.provider, stage.device) == (provider, 0)
    for seed, (is_on_gpu, on_host) in enumerate([(True, False), (False, False), (True, True), (False, True)] * 2):
        frame = picture(seed, dtype=dtype)
        packet = stage.process(FramePacket(to_gpu(frame) if is_on_gpu else frame, outputs_on_host=on_host))
        assert {view.device for view in packet.outputs.values()} == {None if on_host else 0}
        assert packet.done_event and (packet.is_done() or not on_host)
        assert_same(arrays(packet), expected(frame))


def test_fp16_is_honoured():
    errors = {}
    for precision, keys in {"fp32": "", "fp16": "fp16 = true\n"}.items():
        stage = open_stage(keys)
        assert stage.report()["gpu"]["precision"] == precision
        heat = stage.process(FramePacket(picture())).outputs["heat"]
        assert heat.dtype == np.float32
        errors[precision] = relative_l2(heat.numpy(), expected(picture())[0])
    assert errors["fp32"] < 1e-5 < errors["fp16"] < 3e-3


def test_pointers_are_used_as_given_and_outputs_outlive_later_frames_and_the_stage():
    stage, frames = open_stage(), [picture(seed, (1 + seed % 2, 3, 8 + seed % 3, 12)) for seed in range(12)]
    ring = to_gpu(np.concatenate([[0], *(frame.ravel() for frame in frames)], dtype=np.float32))
    packets, pointer = [], ring.data_ptr() + 4
    for frame in frames:
        packets.append(stage.process(FramePacket(TensorView(pointer, frame.nbytes, frame.shape, np.float32, 0))))
        pointer += frame.nbytes
    del stage
    gc.collect()
    assert_same([arrays(packet) for packet in packets], [expected(frame) for frame in frames])


@emulated_only
def test_a_steady_frame_is_one_launch_with_no_copy_allocation_or_wait(driver):
    stage, frames = open_stage(), [to_gpu(picture(seed)) for seed in range(2)]
    quiet = ("allocations", "frees", "device synchronisations", "uploads", "downloads", "launches", "host waits")
    pointers = set()
    for turn in range(20):
        with driver.counting(*quiet, "graph launches") as counts:
            packet = stage.process(FramePacket(frames[turn % 2]))
        assert turn < 4 or counts == dict.fromkeys(quiet, 0) | {"graph launches": 1}
        assert_same(arrays(packet), expected(picture(turn % 2)))
        pointers.add(packet.outputs["heat"].pointer)
    assert len(pointers) <= 3


@pytest.mark.parametrize("backend", ["trt", "cuda"])
def test_a_delayed_producer_is_waited_for_and_a_consumer_waits(driver, backend):
    spans = []
    stage = open_stage(backend=backend, on_span=spans.append)
    producer, consumer, ready = tenspeed.gpu.Stream(0), tenspeed.gpu.Stream(0), tenspeed.gpu.Event(0)
    frame, source, result = to_gpu(picture(0)), to_gpu(picture(1)), to_gpu(np.zeros((1, 2, 10, 10), np.float32))
    driver.delay(producer.handle)
    driver.copy(frame, source, producer.handle)
    producer.record(ready.handle)
    packet = stage.process(FramePacket(frame, FrameMetadata(frame_id=5), ready.handle))
    assert (ready.is_done(), spans) == (False, [])

    heat = packet.outputs["heat"]
    consumer.wait_for(packet.done_event)
    driver.call("cuMemcpyDtoDAsync_v2", result.data_ptr(), heat.pointer, heat.nbytes, consumer.handle)
    consumer.synchronize()
    assert_same(result.numpy(), expected(picture(1))[0])
    summary = stage.telemetry().spans["inference.run"]
    assert [(span.frame_id, span.device_seconds is not None) for span in spans] == [(5, True), (5, False)] * 2
    assert summary.device.max == spans[2].device_seconds > 0


def test_a_frame_on_the_host_is_read_after_its_event(driver):
    stage, producer, ready = open_stage(), tenspeed.gpu.Stream(0), tenspeed.gpu.Event(0)
    driver.delay(producer.handle)
    producer.record(ready.handle)
    packet = stage.process(FramePacket(picture(), ready_event=ready.handle))
    assert ready.is_done()
    assert_same(arrays(packet), expected(picture()))


def test_frames_whose_packets_were_dropped_are_kept_alive_and_still_timed(driver):
    spans = []
    stage, producer, ready = open_stage(on_span=spans.append), tenspeed.gpu.Stream(0), tenspeed.gpu.Event(0)
    frames = [to_gpu(picture(seed)) for seed in range(6)]
    first = weakref.ref(frames[0])
    driver.delay(producer.handle)
    producer.record(ready.handle)
    for number in range(6):
        # A frame from the host is not kept, so its memory and events serve the next at once.
        frame = frames.pop(0) if number < 2 else picture(number)
        stage.process(FramePacket(frame, FrameMetadata(number), ready.handle if number == 0 else None))
        assert number > 0 or first() is not None
    stage.process(FramePacket(frames.pop(), FrameMetadata(6), outputs_on_host=True))
    assert first() is None
    assert [span.frame_id for span in spans if span.name == "inference" and span.device_seconds >= 0] == list(range(7))


def test_the_second_start_uses_the_caches_and_the_playground_says_so(build_folder):
    heard = []
    first = open_stage(CACHES, on_progress=lambda *step: heard.append(step)).report()["gpu"]
    assert (first["engine_cache"]["status"], first["timing_cache"]["status"]) == ("miss", "miss")
    assert heard[-1][0] == heard[-1][1] > 0
    assert [len(list(Path("cache", name).iterdir())) for name in ("engines", "timing")] == [1, 1]
    second = json.loads(call(build_folder / "tenspeed", "stage", "stage.toml", "--frames", "3"))
    assert (second["provider"], second["engine_cache"], second["timing_cache"]) == (ENGINE, "hit", "hit")
    assert (second["inputs"]["images"]["device"], second["outputs"]["heat"]["device"]) == ("cuda:0", "cuda:0")
    assert second["frames"] == 3 and second["spans"]["inference"]["device_ms"]["p50"] > 0


def failing_engine(keys="", backend="trt"):
    """It lacks the memory to reserve for the profile's largest shape."""
    limit = f"[tenspeed.provider_options.{ENGINE}]\ngpu_mem_limit = 1_000_000\n"
    return write_config(keys + PROFILE.replace("16, 16]", "512, 512]") + limit, backend=backend)


@pytest.mark.parametrize(
    ("keys", "backend", "provider"), [("", "trt", CUDA), ("enable_fallback_cuda = false", "auto", CPU)]
)
def test_a_failed_build_falls_back_and_frames_on_the_gpu_still_run(driver, keys, backend, provider):
    stage, producer, ready = Stage(failing_engine(keys, backend)), tenspeed.gpu.Stream(0), tenspeed.gpu.Event(0)
    assert stage.provider == provider
    assert "the engine could not be built" in stage.report()["providers"][0]["reason"]
    frame, source = to_gpu(picture(0)), to_gpu(picture(1))
    driver.delay(producer.handle)
    driver.copy(frame, source, producer.handle)
    producer.record(ready.handle)
    heat = stage.process(FramePacket(frame, ready_event=ready.handle)).outputs["heat"]
    assert heat.device == stage.device
    assert relative_l2(heat.numpy(), expected(picture(1))[0]) < 2e-3


def test_without_the_fallback_a_failed_build_is_an_error():
    with pytest.raises(EPFail, match=r"enable_fallback_cuda is false: the engine could not be built: .*out of memory"):
        Stage(failing_engine("enable_fallback_cuda = false"))


def test_bad_frames_on_the_gpu_get_errors_and_the_next_one_runs():
    stage, frame = open_stage(), picture()
    on_gpu = to_gpu(frame)

    def foreign(**fields):
        described = {"data": (on_gpu.data_ptr(), False), "shape": frame.shape, "typestr": "<f4"}
        return SimpleNamespace(__cuda_array_interface__=described | fields)

    for tensor, message in [
        (TensorView(frame.ctypes.data, frame.nbytes, frame.shape, np.float32, 0), "input 'images'"),
        (TensorView(on_gpu.data_ptr(), frame.nbytes, frame.shape, np.float32, 1), "or on GPU 0, got one on GPU 1"),
        (foreign(strides=(1728, 4, 144, 12)), "must be contiguous"),
        (foreign(stream=1234), "needs a ready_event"),
    ]:
        with pytest.raises(InvalidArgument, match=message):
            stage.process(FramePacket(tensor))
        assert_same(arrays(stage.process(FramePacket(foreign(strides=frame.strides)))), expected(frame))


def test_a_fault_that_only_the_gpu_sees_is_reported():
    model = "(int64[1] i) => (float[1] y) { t = Constant<value_floats=[5.0, 6.0]>()  y = Gather(t, i) }"
    stage, good, bad = Stage(write_config("", model, "cuda")), to_gpu(np.int64([1])), to_gpu(np.int64([2]))
    with pytest.raises(InvalidArgument, match="index 2 is out of range"):
        stage.process(FramePacket(bad, outputs_on_host=True))
    stage.process(FramePacket(bad)).wait()
    with pytest.raises(InvalidArgument, match=r"an earlier asynchronous run failed: .*index 2 is out of range"):
        stage.process(FramePacket(good))
    assert arrays(stage.process(FramePacket(good))) == [6]


def test_shapes_that_depend_on_the_data():
    model = "(float[1,6] x) => (int64[2,?] found, float[1,6] y) { y = Relu(x)  found = NonZero(y) }"
    stage = Stage(write_config("", model, "cuda"))
    frames = [np.float32([[1] * count + [0] * (6 - count)]) for count in (5, 5, 2, 0, 6, 2)]
    packets = [stage.process(FramePacket(to_gpu(frame))) for frame in frames]
    assert_same([arrays(packet) for packet in packets], [[np.int64(np.nonzero(frame)), frame] for frame in frames])


def test_the_example_runs_on_three_streams():
    assert_three_streams_find_the_best(open_stage())


@real_only
def test_pytorch_on_both_sides():
    torch = pytest.importorskip("torch")
    stage, producer, ready = open_stage(), torch.cuda.Stream(), torch.cuda.Event()
    with torch.cuda.stream(producer):
        frame = torch.from_numpy(picture()).cuda() * 1
        ready.record()
    packet = stage.process(FramePacket(frame, ready_event=ready.cuda_event))
    packet.wait()
    assert_same(torch.as_tensor(packet.outputs["heat"], device="cuda").cpu().numpy(), expected(picture())[0])


@pytest.mark.slow
def test_tune_tries_the_gpu_exactly_unless_it_may_lose():
    write_config()
    samples = [{"images": picture(seed)} for seed in range(4)]
    tried = {}
    for max_error in (None, 0.01):
        found = tune("model.onnx", seconds=60, max_error=max_error, samples=samples)
        tried[max_error] = {(trial["precision"], trial["provider"]) for trial in found["trials"]}
        assert Stage(found["file"]).provider == found["winner"]["provider"]
    assert tried[None] == {("original", provider) for provider in (CPU, CUDA, ENGINE)}
    assert {("fp16", ENGINE), ("tf32", CUDA)} <= tried[0.01]
