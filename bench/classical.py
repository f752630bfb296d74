"""Races Tenspeed against ONNX Runtime on tree ensembles and linear models, and prints a Markdown table."""

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np

from bench.models import DEFAULT_FOLDER
from bench.race import Course, race

FEATURES = 30
TOLERANCE = 1e-4
NAMES = ["ridge", "logistic", "logistic_zipmap", "softmax", "forest", "forest_zipmap", "lightgbm_zipmap", "xgboost"]


def train(name: str) -> Any:
    import lightgbm
    import onnxmltools
    import xgboost
    from onnxmltools.convert.common.data_types import FloatTensorType
    from skl2onnx import to_onnx
    from sklearn import ensemble, linear_model

    x = np.random.default_rng(0).standard_normal((2000, FEATURES), np.float32)
    y = x[:, 0] + x[:, 1] * x[:, 2] + np.sin(x[:, 3:].sum(axis=1))
    inputs = [("X", FloatTensorType([None, FEATURES]))]
    kind = name.removesuffix("_zipmap")
    if kind == "ridge":
        return to_onnx(linear_model.Ridge().fit(x, y), x[:1])
    if kind == "lightgbm":
        return onnxmltools.convert_lightgbm(
            lightgbm.LGBMClassifier(n_jobs=1, verbose=-1).fit(x, np.digitize(y, [0])), "", inputs
        )
    if kind == "xgboost":
        return onnxmltools.convert_xgboost(xgboost.XGBRegressor(n_jobs=1).fit(x, y), "", inputs)
    estimator = ensemble.RandomForestClassifier(max_depth=10) if kind == "forest" else linear_model.LogisticRegression()
    labels = np.digitize(y, [0] if kind == "logistic" else [-1, -0.3, 0.3, 1])
    return to_onnx(estimator.fit(x, labels), x[:1], options={"zipmap": name != kind})


def model_path(name: str, rows: int, folder: Path) -> Path:
    path = folder / f"{name}_{rows}.onnx"
    if not path.exists():
        model = train(name)
        model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = rows
        for output in model.graph.output:
            if output.type.HasField("tensor_type"):
                output.type.tensor_type.ClearField("shape")
        folder.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        partial.write_bytes(model.SerializeToString())
        partial.rename(path)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.classical", description=__doc__)
    parser.add_argument("--names", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--models", type=Path, default=DEFAULT_FOLDER, metavar="DIR", help="missing ones are trained")
    parser.add_argument("--rows", type=int, nargs="+", default=[1, 10000], metavar="N")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2], metavar="N")
    parser.add_argument("--turns", type=int, default=7, metavar="N")
    arguments = parser.parse_args()
    print("| Model | Rows | Threads | Tenspeed, µs | ONNX Runtime, µs | Speed-up |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in arguments.names:
        for rows in arguments.rows:
            for threads in arguments.threads:
                result = race(Course(model_path(name, rows, arguments.models), threads), arguments.turns)
                times = f"{1e6 * result.tenspeed_seconds:,.1f} | {1e6 * result.ort_seconds:,.1f}"
                print(f"| {name} | {rows:,} | {threads} | {times} | {result.speedup:.2f}x |", flush=True)
                if not result.error <= TOLERANCE:
                    sys.exit(f"The error of {name} is {result.error:.0e}, over {TOLERANCE}.")


if __name__ == "__main__":
    main()
