"""Races PyTorch on a GPU, in float16 with all tensors on the device. Needs PyTorch built for CUDA.

The CUDA provider runs the model converted to float16, against PyTorch replaying a CUDA graph. The engine builder gets
the same file, against compiled PyTorch in a CUDA graph. The cases are prepared side by side and timed one at a time.
"""

import argparse
import multiprocessing
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import tenspeed
from bench.models import DEFAULT_FOLDER, Feed, make_feed, model_path
from bench.race import distance
from tenspeed.quantization.float16 import convert_float_to_float16

CASES: dict[str, tuple[str, dict[str, int]]] = {
    "yolov5s-512": ("yolov5s", {"height": 512, "width": 512}),
    "resnet50": ("resnet50", {}),
    "resnet50-b32": ("resnet50", {"batch": 32}),
    "bert": ("bert", {}),
    "bert-b32": ("bert", {"batch": 32}),
    "vit_b16": ("vit_b16", {}),
}
PROVIDER_TARGET = 1.0
ENGINE_TARGET = 1.1
ENGINE_MEAN_TARGET = 1.25
MOST_BUILD_SECONDS = 30
MOST_CACHED_SECONDS = 2
MOST_WAIT_SECONDS = 200

Run = Callable[[], object]


@dataclass
class Result:
    milliseconds: dict[str, float]
    """Of "graph", "cuda", "compiled" and "engine"."""
    errors: dict[str, float]
    """Of "graph", "cuda" and "engine", against the CPU's float32 answer."""
    build_seconds: float
    cached_seconds: float

    @property
    def provider_speedup(self) -> float:
        return self.milliseconds["graph"] / self.milliseconds["cuda"]

    @property
    def engine_speedup(self) -> float:
        return self.milliseconds["compiled"] / self.milliseconds["engine"]

    def misses(self) -> list[str]:
        holds = {
            "provider's speed": self.provider_speedup >= PROVIDER_TARGET,
            "engine's speed": self.engine_speedup >= ENGINE_TARGET,
            "error": all(self.errors[ours] <= 2 * self.errors["graph"] for ours in ("cuda", "engine")),
            "build time": self.build_seconds < MOST_BUILD_SECONDS,
            "cached start": self.cached_seconds < MOST_CACHED_SECONDS,
        }
        return [name for name, is_met in holds.items() if not is_met]


def medians(runs: dict[str, Run]) -> dict[str, float]:
    """Each run ends with its work done. They take turns, so that a drifting clock slows all alike."""
    samples: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(5):
        for name, run in runs.items():
            for turn in range(50):
                start = time.perf_counter()
                run()
                if turn >= 10:
                    samples[name].append(1e3 * (time.perf_counter() - start))
    return {name: statistics.median(times) for name, times in samples.items()}


class Peer:
    """PyTorch at its best: channels last, fused attention, and no mask where all of it is ones."""

    def __init__(self, name: str, feed: Feed) -> None:
        import torch
        import torch._inductor.config

        from bench.export import seeded_model

        torch.backends.cudnn.benchmark = True
        torch.set_grad_enabled(False)
        self.model = seeded_model(name)[0].cuda().half().to(memory_format=torch.channels_last)
        self.inputs: tuple[Any, ...]
        if "input_ids" in feed:
            self.model.encoder.set_attn_implementation("sdpa")
            self.inputs = torch.from_numpy(feed["input_ids"]).cuda(), None
        else:
            self.inputs = (
                torch.from_numpy(feed["images"]).cuda().half().contiguous(memory_format=torch.channels_last),
            )
        self.output = self.model(*self.inputs).float().cpu().numpy()
        torch._inductor.config.freezing = True
        self.compiled = torch.compile(self.model)
        self.compiled(*self.inputs)

    def in_graph(self, model: Any) -> Run:
        import torch

        with torch.cuda.stream(torch.cuda.Stream()):
            for _ in range(3):
                model(*self.inputs)
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            model(*self.inputs)
        return lambda: (graph.replay(), torch.cuda.synchronize())


def bind(session: tenspeed.InferenceSession, feed: Feed) -> tuple[Run, Any]:
    """A run with everything on the GPU, and its answer."""
    binding = session.io_binding()
    for name, x in feed.items():
        binding.bind_ortvalue_input(name, tenspeed.OrtValue.ortvalue_from_numpy(x, "cuda"))
    binding.bind_output("out", "cuda")
    session.run_with_iobinding(binding)
    (output,) = binding.get_outputs()
    binding.bind_ortvalue_output("out", output)
    return lambda: session.run_with_iobinding(binding), output.numpy().astype(np.float32)


def start_engine(path: Path, options: dict[str, str]) -> tuple[tenspeed.InferenceSession, float]:
    strict = tenspeed.SessionOptions()
    strict.add_session_config_entry("tenspeed.strict", "1")
    start = time.perf_counter()
    session = tenspeed.InferenceSession(path, strict, [("TensorrtExecutionProvider", options)])
    return session, time.perf_counter() - start


def seconds_to_start(path: Path, options: dict[str, str]) -> float:
    return start_engine(path, options)[1]


def measure(case: str, folder: Path, all_prepared: Any, turn: Any) -> Result:
    name, sizes = CASES[case]
    with tempfile.TemporaryDirectory() as scratch:
        try:
            on_cpu = tenspeed.InferenceSession(model_path(name, folder))
            feed = {
                port: np.ones_like(x) if port == "attention_mask" else x
                for port, x in make_feed(on_cpu, **sizes).items()
            }
            (expected,) = on_cpu.run(None, feed)
            path = Path(scratch, "float16.onnx")
            path.write_bytes(convert_float_to_float16(model_path(name, folder)).SerializeToString())
            peer = Peer(name, feed)
        finally:
            all_prepared.wait(MOST_WAIT_SECONDS)
        feed = {port: x.astype(np.float16) if x.dtype == np.float32 else x for port, x in feed.items()}
        shapes = ",".join(f"{port}:{'x'.join(map(str, x.shape))}" for port, x in feed.items())
        options = {f"trt_profile_{which}_shapes": shapes for which in ("min", "opt", "max")}
        options |= {"trt_fp16_enable": "1", "trt_engine_cache_enable": "1", "trt_engine_cache_path": scratch}
        with turn:
            # The engine comes first, so that its build finds no kernel compiled.
            engine, build_seconds = start_engine(path, options)
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                cached_seconds = fresh.submit(seconds_to_start, path, options).result()
            run_engine, engine_output = bind(engine, feed)
            run_cuda, cuda_output = bind(tenspeed.InferenceSession(path, providers=["CUDAExecutionProvider"]), feed)
            runs = {
                "graph": peer.in_graph(peer.model),
                "cuda": run_cuda,
                "compiled": peer.in_graph(peer.compiled),
                "engine": run_engine,
            }
            outputs = {"graph": peer.output, "cuda": cuda_output, "engine": engine_output}
            errors = {who: distance(output, expected) for who, output in outputs.items()}
            return Result(medians(runs), errors, build_seconds, cached_seconds)


def row(case: str, result: Result) -> str:
    times = result.milliseconds
    cells = [
        case,
        f"{times['cuda']:.3f} / {times['graph']:.3f} = {result.provider_speedup:.2f}x",
        f"{times['engine']:.3f} / {times['compiled']:.3f} = {result.engine_speedup:.2f}x",
        " / ".join(f"{result.errors[who]:.1e}" for who in ("cuda", "engine", "graph")),
        f"{result.build_seconds:.1f} / {result.cached_seconds:.1f}",
        ", ".join(result.misses()),
    ]
    return f"| {' | '.join(cells)} |"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}; all by default")
    parser.add_argument("--models", type=Path, default=DEFAULT_FOLDER, help="the folder for the exported models")
    arguments = parser.parse_args()
    cases = arguments.cases or list(CASES)
    if unknown := set(cases) - set(CASES):
        parser.error(f"there is no case {', '.join(unknown)}")
    for case in cases:
        model_path(CASES[case][0], arguments.models)
    print(
        "| Case | Provider / graph, ms | Engine / compiled graph, ms | Error: provider / engine / PyTorch "
        "| Build / cached start, s | Missed |"
    )
    print("|---|---|---|---|---|---|", flush=True)
    results = []
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(len(cases), context) as pool:
        shared = manager.Barrier(len(cases)), manager.Lock()
        for case, outcome in [(case, pool.submit(measure, case, arguments.models, *shared)) for case in cases]:
            if error := outcome.exception():
                print(f"| {case} | | | | | failed: {error!r} |", flush=True)
            else:
                results.append(outcome.result())
                print(row(case, results[-1]), flush=True)
    mean = statistics.geometric_mean(result.engine_speedup for result in results) if results else 0
    print(f"The engine's mean is {mean:.2f}x, and should be {ENGINE_MEAN_TARGET}x.")
    return int(len(results) < len(cases) or mean < ENGINE_MEAN_TARGET or any(result.misses() for result in results))


if __name__ == "__main__":
    sys.exit(main())
