"""Times models in Chromium, beside the multiply-add peak of a bare SIMD loop in the same page."""

import argparse
import statistics
import subprocess
from pathlib import Path

from bench.models import DEFAULT_FOLDER, model_path
from bench.web.browser import WEB_BUILD, chromium, serving

HERE = Path(__file__).parent
# Of the matrix products and convolutions as the model states them, at batch 1 and 128 tokens.
GFLOP = {"resnet50": 8.18, "mobilenetv3": 0.433, "minilm": 2.87}
SIMD_FLAGS = {"relaxed": ["-msimd128", "-mrelaxed-simd"], "fixed": ["-msimd128"]}


def build_peak_loops() -> Path:
    folder = WEB_BUILD / "peak"
    folder.mkdir(exist_ok=True)
    clang = Path(subprocess.check_output(["em-config", "LLVM_ROOT"], text=True).strip(), "clang++")
    for simd, flags in SIMD_FLAGS.items():
        command = [str(clang), "--target=wasm32", "-O2", *flags, "-nostdlib", "-Wl,--no-entry"]
        subprocess.run([*command, HERE / "peak.cpp", "-o", folder / f"{simd}.wasm"], check=True)
    return folder


def settled(samples: list[float]) -> float:
    """The browser optimises the module during the first runs."""
    return statistics.median(samples[len(samples) // 3 :])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=GFLOP, default=list(GFLOP))
    parser.add_argument("--simd", nargs="+", choices=SIMD_FLAGS, default=list(SIMD_FLAGS))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=8, help="for each line")
    parser.add_argument("--folder", type=Path, default=DEFAULT_FOLDER, help="where the models are, or are to be")
    arguments = parser.parse_args()
    paths = {name: model_path(name, arguments.folder) for name in arguments.models}
    folders = {
        "/": HERE,
        "/tenspeed": WEB_BUILD / "package/dist",
        "/peak": build_peak_loops(),
        "/models": arguments.folder,
    }
    with serving(folders) as url, chromium() as browser:
        print(f"Chromium {browser.version}, threads: {arguments.threads}")
        print(f"{'model':12} {'SIMD':8} {'ms':>7} {'GFLOP/s':>8} {'peak':>6} {'share':>6}")
        for simd in arguments.simd:
            for name, path in paths.items():
                with browser.new_page() as page:
                    page.goto(url)
                    settings = {"simd": simd, "threads": arguments.threads, "seconds": arguments.seconds}
                    samples = page.evaluate("given => measure(given)", {"model": f"models/{path.name}", **settings})
                time, peak = settled(samples["milliseconds"]), settled(samples["peaks"]) * arguments.threads
                rate = 1000 * GFLOP[name] / time
                print(f"{name:12} {simd:8} {time:7.1f} {rate:8.1f} {peak:6.1f} {rate / peak:6.0%}", flush=True)


if __name__ == "__main__":
    main()
