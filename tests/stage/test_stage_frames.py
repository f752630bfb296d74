"""The stage on the CPU, through its Python face."""

import gc
import time
import weakref
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from staging import PROFILE, assert_three_streams_find_the_best, detector, picture, write_config

import tenspeed
from support import assert_same, run_in_ort
from tenspeed.capi.onnxruntime_pybind11_state import EPFail, Fail, InvalidArgument, NoSuchFile
from tenspeed.stage import FrameMetadata, FramePacket, Stage, TensorView

SPANS = ["inference", "inference.bind", "inference.run", "inference.get_outputs"]
without_gpu = pytest.mark.skipif(tenspeed.get_device() == "GPU", reason="needs a machine without a GPU")


def arrays(packet):
    return [view.numpy() for view in packet.outputs.values()]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_frame_gives_its_metadata_and_named_outputs(dtype):
    stage = Stage.from_path(write_config(model=detector(dtype)))
    assert (stage.input_name, stage.input_dtype, stage.output_names) == ("images", dtype, ("heat", "score"))
    assert (stage.provider, stage.device) == ("CPUExecutionProvider", None)
    metadata = FrameMetadata(frame_id=7, timestamp_ns=-1, source_id=2, width=1920, height=1080, user_data={"a": 1})
    frame = picture(dtype=dtype)
    packet = stage.process(FramePacket(frame, metadata))
    assert (packet.metadata, packet.done_event, packet.is_done()) == (metadata, None, True)
    heat = packet.outputs["heat"]
    assert (heat.shape, heat.dtype, heat.device, heat.nbytes) == ((1, 2, 10, 10), dtype, None, 200 * frame.itemsize)
    assert heat.pointer == np.asarray(heat).ctypes.data
    assert_same(arrays(packet), run_in_ort(detector(dtype), images=frame))


def test_an_array_outlives_its_packet_later_frames_and_the_stage():
    stage = Stage(write_config())
    kept = [stage.process(FramePacket(picture(seed))).outputs["heat"].numpy()[0] for seed in range(20)]
    del stage
    gc.collect()
    for seed, heat in enumerate(kept):
        assert_same(heat, run_in_ort(detector(), images=picture(seed))[0][0])


def test_a_dropped_packet_serves_the_next_frame():
    stage = Stage(write_config())
    assert len({stage.process(FramePacket(picture(seed))).outputs["heat"].pointer for seed in range(20)}) == 1


def test_frames_may_be_views_ortvalues_or_strided_arrays():
    stage = Stage(write_config())
    frame = picture()
    view = TensorView(frame.ctypes.data, frame.nbytes, frame.shape, np.float32)
    for tensor in (view, tenspeed.OrtValue.ortvalue_from_numpy(frame), np.asfortranarray(frame), frame.astype(">f4")):
        assert_same(arrays(stage.process(FramePacket(tensor))), run_in_ort(detector(), images=frame))


def test_shapes_that_depend_on_the_data_and_an_input_that_is_passed_through():
    model = "(float[1,6] x) => (int64[2,?] found, float[1,6] same) { found = NonZero(x)  same = Identity(x) }"
    stage = Stage(write_config("", model))
    frames = [np.float32([[1] * count + [0] * (6 - count)]) for count in (5, 5, 2, 0, 6, 2)]
    packets = [stage.process(FramePacket(frame.copy())) for frame in frames]
    for frame, packet in zip(frames, packets, strict=True):
        assert_same(arrays(packet), [np.int64(np.nonzero(frame)), frame])


FRAME = picture()
VIEW = TensorView(FRAME.ctypes.data, FRAME.nbytes, FRAME.shape, FRAME.dtype)


@pytest.mark.parametrize(
    ("packet", "message"),
    [
        (FramePacket(picture(dtype=np.float16)), "input 'images' must be float32 [n,3,h,w], got float16 [1,3,12,12]"),
        (FramePacket(picture(shape=(1, 12, 12, 3))), "it looks channels-last"),
        (FramePacket(picture(shape=(1, 3, 12, 17))), "[1,3,12,17], outside the profile's range from [1,3,8,8] to"),
        (FramePacket(picture(shape=(0, 3, 12, 12))), "outside the profile's range"),
        (FramePacket(replace(VIEW, nbytes=1727)), "its length must be 1728 bytes, got 1727"),
        (FramePacket(replace(VIEW, pointer=0)), "must have a pointer, got null"),
        (FramePacket(replace(VIEW, pointer=VIEW.pointer + 1)), "must lie at a multiple of 4 bytes"),
        (FramePacket(replace(VIEW, shape=(2**40, 3, 2**40, 1))), "too many elements"),
        (FramePacket(replace(VIEW, device=0)), "must lie on the host, since the stage has no GPU, got one on GPU 0"),
        (FramePacket(FRAME, ready_event=8), "expected no ready event"),
    ],
)
def test_a_bad_frame_gets_an_error_and_the_next_one_runs(packet, message):
    stage = Stage(write_config())
    with pytest.raises(InvalidArgument, match=r"^frame 41: ") as refusal:
        stage.process(replace(packet, metadata=FrameMetadata(frame_id=41)))
    assert message in str(refusal.value)
    assert_same(arrays(stage.process(FramePacket(FRAME))), run_in_ort(detector(), images=FRAME))
    assert (stage.telemetry().frames, stage.telemetry().failed_frames) == (1, 1)


def test_a_frame_that_fails_in_the_model_leaves_the_stage_usable():
    model = "(int64[1] i) => (float[1] y) { t = Constant<value_floats=[5.0, 6.0]>()  y = Gather(t, i) }"
    stage = Stage(write_config("", model))
    with pytest.raises(InvalidArgument, match="Gather"):
        stage.process(FramePacket(np.int64([2])))
    assert arrays(stage.process(FramePacket(np.int64([1])))) == [6]


@pytest.mark.parametrize(
    ("declared", "shape"),
    [
        ("n,3,h,w", (1, 3, 640, 640)),
        ("2,3,32,w", (2, 3, 32, 640)),
        ("n,c,h,w", (1, 1, 640, 640)),
        ("n,h,w,3", (1, 640, 640, 3)),
        ("n,t,8", (1, 1, 8)),
    ],
)
def test_the_warm_up_shape_without_a_profile(declared, shape):
    model = f"(float[{declared}] x) => (float[{declared}] y) {{ y = Neg(x) }}"
    assert Stage(write_config("warmup_runs = 1", model)).warmup_shape == shape


def test_the_warm_up_is_at_opt_and_the_profile_needs_no_name():
    assert Stage(write_config(PROFILE.replace('name = "images"', ""))).warmup_shape == (1, 3, 12, 12)


@pytest.mark.parametrize(
    ("rest", "model", "message"),
    [
        ("", "(float[1] a, float[1] b) => (float[1] y) { y = Add(a, b) }", "one input, got 'a', 'b'"),
        ("", "(float[1] x) => (string[1] y) { y = Cast<to=8>(x) }", "but output 'y' is string [1]"),
        ("", "(float[] x) => (float[] y) { y = Neg(x) }", "no declared shape, so it needs an [input_profile]"),
        (PROFILE.replace("images", "image"), None, "the profile names 'image', but the inputs are 'images'"),
        (PROFILE.replace("[2, 3", "[2, 4"), None, "must be float32 [n,3,h,w], got float32 [2,4,16,16]"),
        ("", "(float[n] x) => (float[2] y) { s = Constant<value_ints=[2]>()  y = Reshape(x, s) }", "warm-up at the"),
    ],
)
def test_a_model_that_does_not_suit(rest, model, message):
    with pytest.raises(InvalidArgument) as refusal:
        Stage(write_config(rest, model))
    assert str(refusal.value).startswith(f"{Path.cwd()}/model.onnx: ")
    assert message in str(refusal.value)


def test_paths_start_at_the_working_directory_and_errors_show_them_whole():
    write_config(f'engine_cache = ".cache/engines"\ntiming_cache = "./.cache/timing"\n{PROFILE}')
    Path("elsewhere").mkdir()
    config = Path("stage.toml").rename("elsewhere/stage.toml")
    Stage(config)
    assert sorted(folder.name for folder in Path(".cache").iterdir()) == ["engines", "timing"]
    Path(".cache/timing").rmdir()
    Path(".cache/timing").touch()
    with pytest.raises(Fail, match=f"^{Path.cwd()}/.cache/timing: cannot make the folder"):
        Stage(config)
    Path(".cache/timing").unlink()
    Path("model.onnx").unlink()
    with pytest.raises(NoSuchFile, match=f"^{Path.cwd()}/model.onnx: no such file"):
        Stage(config)


@without_gpu
@pytest.mark.parametrize("backend", ["onnxruntime_trt", "onnxruntime_cuda", "auto"])
def test_without_a_gpu_it_runs_on_the_cpu_and_the_report_says_why(backend):
    stage = Stage(write_config(backend=backend))
    assert stage.provider == "CPUExecutionProvider"
    *passed_over, _ = stage.report()["providers"]
    assert passed_over
    assert all(provider["reason"] and not provider["available"] for provider in passed_over)
    assert_same(arrays(stage.process(FramePacket(FRAME))), run_in_ort(detector(), images=FRAME))


@without_gpu
def test_without_the_fallback_it_is_the_engine_or_an_error():
    with pytest.raises(EPFail, match=r"TensorrtExecutionProvider cannot be used, and enable_fallback_cuda is false: ."):
        Stage(write_config("enable_fallback_cuda = false", backend="trt"))


def test_spans_tile_each_frame_and_the_percentiles_are_theirs():
    spans = []
    stage = Stage(write_config(), on_span=spans.append)
    assert (spans, stage.telemetry().frames) == ([], 0)
    start = time.monotonic_ns()
    for number in range(50):
        stage.process(FramePacket(FRAME, FrameMetadata(frame_id=number, source_id=3)))
    assert [(span.frame_id, span.name) for span in spans] == [(number, name) for number in range(50) for name in SPANS]
    whole, bind, run, get = spans[:4]
    assert start <= whole.start_ns == bind.start_ns <= run.start_ns <= get.start_ns <= time.monotonic_ns()
    assert whole.wall_seconds == pytest.approx(bind.wall_seconds + run.wall_seconds + get.wall_seconds)
    assert (whole.source_id, whole.device_seconds) == (3, None)

    telemetry = stage.telemetry()
    assert (telemetry.frames, list(telemetry.spans)) == (50, SPANS)
    for name, summary in telemetry.spans.items():
        times = sorted(span.wall_seconds for span in spans if span.name == name)
        wall = summary.wall
        assert (wall.min, wall.max, summary.device) == (times[0], times[-1], None)
        expected = [times[24], times[44], times[49], np.mean(times)]
        assert [wall.p50, wall.p90, wall.p99, wall.mean] == pytest.approx(expected, rel=0.01, abs=1e-9)
    stage.reset_telemetry()
    assert (stage.telemetry().frames, stage.telemetry().spans["inference"].wall.max) == (0, 0)


def test_a_listener_that_raises_loses_no_frame(monkeypatch):
    raised = []
    monkeypatch.setattr("sys.unraisablehook", lambda event: raised.append(event.exc_type))
    stage = Stage(write_config(), on_span=lambda span: 1 / 0)
    assert_same(arrays(stage.process(FramePacket(FRAME))), run_in_ort(detector(), images=FRAME))
    assert raised == [ZeroDivisionError] * 4


def test_a_stage_whose_listener_leads_back_to_it_is_collected():
    holder = []
    holder.append(Stage(write_config(), on_span=holder.append))
    stage = weakref.ref(holder[0])
    del holder
    gc.collect()
    assert stage() is None


def test_the_three_stream_example_runs_on_the_cpu():
    assert_three_streams_find_the_best(Stage(write_config()))
