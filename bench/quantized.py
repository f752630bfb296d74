"""Races both engines on models that ONNX Runtime's quantiser wrote, and prints a Markdown table.

MODEL_dyn comes from `quantize_dynamic` with signed weights, and MODEL_qdq from `quantize_static`, per channel, with
unsigned activations. Rounding is chaotic in them, so each engine is judged by its distance from the FP32 answer.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from onnxruntime import quantization

from bench.models import DEFAULT_FOLDER, NAMES, OTHER_NAMES, Feed, make_feed, model_path
from bench.race import Course, distance, race

CASES = ["minilm_dyn", "bert_dyn", "resnet50_dyn", "resnet50_qdq", "yolov5s_qdq", "mobilenetv3_qdq"]
MOST_ERROR_OVER_ORT = 1.25


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, session: onnxruntime.InferenceSession) -> None:
        self.feeds = (make_feed(session, seed=seed) for seed in range(4))

    def get_next(self) -> Feed | None:
        return next(self.feeds, None)


def quantized_path(source: Path, form: str) -> Path:
    path = source.with_stem(f"{source.stem}_{form}")
    if not path.exists():
        unfinished, types = path.with_suffix(".part"), quantization.QuantType
        if form == "dyn":
            quantization.quantize_dynamic(source, unfinished, weight_type=types.QInt8)
        else:
            samples = Calibration(onnxruntime.InferenceSession(source))
            quantization.quantize_static(source, unfinished, samples, per_channel=True, activation_type=types.QUInt8)
        unfinished.replace(path)
    return path


def exact_answer(source: Path) -> np.ndarray:
    session = onnxruntime.InferenceSession(source)
    return np.asarray(session.run(None, make_feed(session))[0], np.float64)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.quantized", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="MODEL_dyn|MODEL_qdq", default=CASES)
    parser.add_argument("--models", type=Path, default=DEFAULT_FOLDER, metavar="DIR", help="missing ones are exported")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2], metavar="N")
    parser.add_argument("--turns", type=int, default=21, metavar="N")
    arguments = parser.parse_args()
    known = [f"{name}_{form}" for name in NAMES + OTHER_NAMES for form in ("dyn", "qdq")]
    if unknown := [case for case in arguments.cases if case not in known]:
        parser.error(f"expected a model of `python -m bench` with _dyn or _qdq; got {', '.join(unknown)}")
    if min(arguments.turns, *arguments.threads) < 1:
        parser.error("--threads and --turns must be at least 1")

    print("| Model | Threads | Tenspeed, ms | ONNX Runtime, ms | Speed-up | Tenspeed's error | ONNX Runtime's error |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    wrong = []
    for case in arguments.cases:
        name, _, form = case.rpartition("_")
        source = model_path(name, arguments.models)
        path, exact = quantized_path(source, form), exact_answer(source)
        for threads in arguments.threads:
            result = race(Course(path, threads), arguments.turns)
            ours, theirs = distance(result.tenspeed_output, exact), distance(result.ort_output, exact)
            print(f"| {case} | {threads} | {result.cells} | {ours:.2e} | {theirs:.2e} |", flush=True)
            if not ours <= MOST_ERROR_OVER_ORT * theirs:
                wrong.append(f"{case} (threads: {threads})")
    if wrong:
        sys.exit(f"The error is over {MOST_ERROR_OVER_ORT} times ONNX Runtime's for {', '.join(wrong)}.")


if __name__ == "__main__":
    main()
