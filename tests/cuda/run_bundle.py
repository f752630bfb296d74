#!/usr/bin/env python3
"""Makes the models, runs every GPU test and the race on a real GPU, and ends with a table. It is the command `run` of
the folder that `make gpu-bundle` writes, and takes at most 8 minutes."""

import argparse
import importlib.util
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
MODELS = ["resnet50", "mobilenetv3", "yolov5s", "vit_b16", "minilm", "bert", "tiny_mlp"]


def tests(name, *more):
    return [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--tb=short",
        "-m",
        "slow or not slow",
        f"tests/cuda/test_gpu_{name}.py",
        *more,
    ]


def sanitized(tool, *command):
    return ["compute-sanitizer", f"--tool={tool}", "--error-exitcode=1", "--report-api-errors=no", *command]


def export(name):
    return [sys.executable, "-c", f"from bench.models import *; model_path({name!r}, DEFAULT_FOLDER)"]


# The parts of a round run side by side. Each round must have ended that many seconds after the start.
ROUNDS = [
    (
        100,
        {f"export {name}": export(name) for name in MODELS}
        | {name: tests(name) for name in ("operators", "products", "binding", "errors", "engine", "stage")}
        | {"nodes": tests("conformance", "-k", "not random"), "random graphs": tests("conformance", "-k", "random")},
    ),
    (
        200,
        {f"model {name}": tests("models", "-k", name) for name in (*MODELS, "detector", "decoder")}
        | {f"memcheck {name}": sanitized("memcheck", *tests(name)) for name in ("operators", "products")}
        | {"racecheck": sanitized("racecheck", *tests("products", "-k", "tile or attention"))},
    ),
    (470, {"race": [sys.executable, "-m", "bench.gpu"]}),
]


def environment(emulated):
    # NVIDIA's wheels are wherever PyTorch's installation has put them.
    nvidia = importlib.util.find_spec("nvidia")
    wheels = [
        path for root in (nvidia.submodule_search_locations if nvidia else ()) for path in Path(root).glob("*/lib")
    ]
    return os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, [HERE / "build/gpu/python", HERE, HERE / "packages"])),
        "LD_LIBRARY_PATH": os.pathsep.join(
            filter(None, map(str, [HERE / "lib", *wheels, os.environ.get("LD_LIBRARY_PATH", "")]))
        ),
        "PYTHONUNBUFFERED": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "TENSPEED_UNTESTED_GPU": "1",
        "TENSPEED_RANDOM_GPU_GRAPHS": "30",
        "TENSPEED_TEST_GPU": "emulated" if emulated else "real",
    }


def run_part(name, command, deadline, arguments):
    """Returns its outcome, its seconds and what it printed."""
    start = time.monotonic()
    log = arguments.logs / f"{name.replace(' ', '-')}.log"
    with log.open("w") as output:
        try:
            process = subprocess.Popen(
                command,
                cwd=HERE,
                env=environment(arguments.emulated),
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            outcome = "passed" if process.wait(max(deadline - start, 0)) == 0 else "FAILED"
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            outcome = "OUT OF TIME"
        except OSError as error:
            print(error, file=output)
            outcome = "FAILED"
    return outcome, time.monotonic() - start, log.read_text(errors="replace").splitlines()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "filters", nargs="*", metavar="FILTER", help="runs only the parts whose names hold one of these"
    )
    parser.add_argument("--logs", type=Path, default=HERE / "logs", help="the folder for each part's output")
    parser.add_argument(
        "--emulated", action="store_true", help="tries the bundle itself, with an emulator copied into it"
    )
    arguments = parser.parse_args()
    arguments.logs.mkdir(parents=True, exist_ok=True)
    start, results = time.monotonic(), {}
    for seconds, parts in ROUNDS:
        chosen = {
            name: command for name, command in parts.items() if any(word in name for word in arguments.filters or [""])
        }
        # With a filter, a round may take the time of all.
        deadline = start + (ROUNDS[-1][0] if arguments.filters else seconds)
        with ThreadPoolExecutor(len(parts)) as pool:
            running = {
                name: pool.submit(run_part, name, command, deadline, arguments) for name, command in chosen.items()
            }
        results |= {name: future.result() for name, future in running.items()}
    if not results:
        parser.error(f"no part matches; the parts are {', '.join(name for _, parts in ROUNDS for name in parts)}")
    for name, (outcome, _, lines) in results.items():
        if outcome != "passed" or name == "race":
            print(f"\n== {name}", *(line[:200] for line in lines[-12:]), sep="\n")
    print("\n| Part | Outcome | Seconds | Last line |\n|---|---|---|---|")
    for name, (outcome, seconds, lines) in results.items():
        print(f"| {name} | {outcome} | {seconds:.0f} | {lines[-1][:80] if lines else ''} |")
    return int(any(outcome != "passed" for outcome, _, _ in results.values()))


if __name__ == "__main__":
    sys.exit(main())
