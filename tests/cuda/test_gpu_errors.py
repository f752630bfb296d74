"""What is missing is reported in silence, and a mistake leaves the process usable."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from gpu_support import CPU, CUDA, EMULATOR, ENGINE, emulated_only, on_gpu, to_gpu

import tenspeed
from support import parse, session
from tenspeed.capi.onnxruntime_pybind11_state import EPFail, InvalidArgument

MODEL = parse("(float[n] x) => (float[n] y) { y = Neg(x) }")
X = np.float32([1, 2, 3])


def assert_works(opened):
    assert opened.run(None, {"x": X})[0].tolist() == [-1, -2, -3]


def test_the_providers_are_offered_only_on_request(monkeypatch):
    assert (tenspeed.get_available_providers(), tenspeed.get_device()) == ([ENGINE, CUDA, CPU], "GPU")
    monkeypatch.delenv("TENSPEED_UNTESTED_GPU")
    assert tenspeed.get_available_providers() == [CPU]
    assert "TENSPEED_UNTESTED_GPU=1" in session(MODEL, providers=[CUDA]).report()["providers"][0]["reason"]


@emulated_only
@pytest.mark.parametrize(
    ("lacking", "environment", "reason"),
    [
        ("libcuda.so.1", {}, "libcuda.so.1"),
        ("libcudnn.so.9", {}, "tenspeed[cuda]"),
        ("", {"EMULATED_DEVICES": "0"}, "no CUDA-capable device"),
        ("", {"EMULATED_DRIVER": "12040"}, "CUDA 13.0 or later, got one for 12.4"),
    ],
)
def test_without_a_gpu_or_a_library_the_cpu_runs_and_the_report_says_why(tmp_path, lacking, environment, reason):
    for library in EMULATOR.glob("lib*.so.*"):
        if library.name != lacking:
            (tmp_path / library.name).symlink_to(library)
    script = f"""import json, tenspeed
opened = tenspeed.InferenceSession({MODEL.SerializeToString()!r}, providers=[{CUDA!r}])
print(json.dumps([tenspeed.get_available_providers(), opened.get_providers(), opened.report()["providers"][0]]))"""
    environment = os.environ | environment | {"TENSPEED_CUDA_LIBRARY_PATH": str(tmp_path)}
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True)
    available, in_use, entry = json.loads(result.stdout)
    assert (available, in_use, entry["available"], result.stderr) == ([CPU], [CPU], False, "")
    assert reason in entry["reason"]


@pytest.mark.parametrize(
    ("provider", "options", "message"),
    [
        (CUDA, {"gpu_memory_limit": 1}, "'gpu_memory_limit' is unknown; the nearest is 'gpu_mem_limit'"),
        (CUDA, {"device_id": 99}, "option 'device_id': expected a GPU from 0 to .*, got 99"),
        (CUDA, {"device_id": -1}, "option 'device_id': expected a whole number"),
        (CUDA, {"cudnn_conv_algo_search": "BEST"}, "expected one of EXHAUSTIVE, HEURISTIC, DEFAULT, got 'BEST'"),
        (CUDA, {"use_tf32": "yes"}, "option 'use_tf32'.*got 'yes'"),
        (CUDA, {"gpu_external_alloc": 4096}, "an external allocator is not supported"),
        (ENGINE, {"trt_dla_enable": True}, "'trt_dla_enable': DLA is not supported"),
        (ENGINE, {"trt_int8_enable": "1"}, "INT8 calibration tables are not supported"),
        (ENGINE, {"trt_int8_calibration_table_name": "table"}, "INT8 calibration tables are not supported"),
        (ENGINE, {"trt_engine_cache_prefix": "../x"}, "expected the start of a file's name"),
        (ENGINE, {"trt_profile_min_shapes": "x:1"}, "'x' needs a shape in each of"),
        (ENGINE, {"trt_profile_min_shapes": "x:1xb"}, "expected a whole number .* got 'b'"),
        (ENGINE, {f"trt_profile_{w}_shapes": f"x:{n}" for w, n in (("min", 2), ("opt", 1), ("max", 3))}, "min <= opt"),
        (
            ENGINE,
            {f"trt_profile_{w}_shapes": "z:1" for w in ("min", "opt", "max")},
            "names 'z', but the inputs are 'x'",
        ),
    ],
)
def test_bad_options(provider, options, message):
    with pytest.raises(InvalidArgument, match=message):
        session(MODEL, providers=[(provider, options)])


def test_options_as_programs_give_them():
    cuda = {"device_id": "0", "arena_extend_strategy": "kSameAsRequested", "gpu_mem_limit": 2 << 30}
    cuda |= {"cudnn_conv_algo_search": "DEFAULT", "do_copy_in_default_stream": True, "user_compute_stream": "0"}
    engine = {"trt_fp16_enable": "True", "trt_max_workspace_size": 2 << 30, "trt_builder_optimization_level": 5}
    engine |= {"trt_force_sequential_engine_build": False, "trt_int8_enable": False, "trt_cuda_graph_enable": "1"}
    assert_works(on_gpu(MODEL, cuda))
    opened = session(MODEL, providers=[(ENGINE, engine), (CUDA, cuda), CPU])
    assert opened.get_providers() == [ENGINE, CUDA, CPU]
    assert_works(opened)


def test_bad_bindings():
    opened, small = on_gpu(MODEL), to_gpu(X)
    cases = [
        (
            (3,),
            X.ctypes.data,
            (3,),
            r"input 'x': expected float32 \[3\] in the memory of GPU 0 \(.*use_tf32=0\).* on no GPU",
        ),
        ((1 << 28,), small.data_ptr(), (1 << 28,), r"input 'x': float32 \[268435456\] needs 1073741824 bytes on GPU 0"),
        ((3,), small.data_ptr(), (2,), r"output 'y' is float32 \[3\], but it is bound to float32 \[2\]"),
    ]
    for shape, pointer, output_shape, message in cases:
        binding, y = opened.io_binding(), to_gpu(X)
        binding.bind_input("x", "cuda", 0, np.float32, shape, pointer)
        binding.bind_output("y", "cuda", 0, np.float32, output_shape, y.data_ptr())
        with pytest.raises(RuntimeError, match=message):
            opened.run_with_iobinding(binding)
        assert_works(opened)
    with pytest.raises(RuntimeError, match=r"expected a GPU from 0 to .*, got 99"):
        to_gpu(X, 99)


@emulated_only
def test_a_tensor_or_a_stream_of_another_gpu():
    opened, elsewhere = on_gpu(MODEL), to_gpu(X, 1)
    with pytest.raises(InvalidArgument, match=r"on GPU 0, where the session runs, got float32 \[3\] on GPU 1"):
        opened.run(None, {"x": elsewhere})
    binding = opened.io_binding()
    binding.bind_input("x", "cuda", 0, np.float32, [3], elsewhere.data_ptr())
    binding.bind_output("y")
    with pytest.raises(RuntimeError, match="got an address on GPU 1"):
        opened.run_with_iobinding(binding)
    assert_works(opened)
    stream = tenspeed.gpu.Stream(1)
    with pytest.raises(InvalidArgument, match="expected a stream of GPU 0"):
        on_gpu(MODEL, {"user_compute_stream": stream.handle})


@pytest.mark.parametrize("strategy", ["kNextPowerOfTwo", "kSameAsRequested"])
def test_running_out_of_memory(strategy):
    opened = on_gpu(MODEL, {"gpu_mem_limit": 1_000_000, "arena_extend_strategy": strategy})
    with pytest.raises(EPFail, match=r"out of memory on GPU 0 \(.*gpu_mem_limit=1000000\).*'x' float32 \[300000\]"):
        opened.run(None, {"x": np.ones(300_000, np.float32)})
    assert_works(opened)
    assert opened.run(None, {"x": np.ones(100_000, np.float32)})[0].sum() == -100_000


def test_more_than_the_gpu_has():
    with pytest.raises(EPFail, match="out of memory on GPU 0"):
        tenspeed._native.gpu.allocate(0, 1, (1 << 40,))
    assert_works(on_gpu(MODEL))
