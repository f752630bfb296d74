"""Tunes real models on real samples, and checks each promised gain in fresh processes, on other samples."""

import argparse
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import tenspeed
from bench.accuracy import data, pretrained
from bench.models import DEFAULT_FOLDER, Feed, in_fresh_process
from tenspeed.diagnose import tune

MINILM = "Xenova/all-MiniLM-L6-v2"
QUERY_TOKENS = 16
ROUNDS = 3
UNSEEN_SAMPLES = 8


def token_ids(repository: str, length: int, folder: Path) -> list[Feed]:
    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(length)
    texts = [text.ids for text in tokenizer.encode_batch(data.news_articles(folder))]
    return [{"input_ids": np.array([ids], np.int64)} for ids in texts if len(ids) == length]


def minilm(folder: Path) -> tuple[Path, list[Feed]]:
    samples = token_ids(MINILM, QUERY_TOKENS, folder)
    for sample in samples:
        ids = sample["input_ids"]
        sample.update(attention_mask=np.ones_like(ids), token_type_ids=np.zeros_like(ids))
    return Path(hf_hub_download(MINILM, "onnx/model.onnx")), samples


def resnet50(folder: Path) -> tuple[Path, list[Feed]]:
    return pretrained.resnet50(folder), [{"images": crop[None]} for crop in data.crops(data.photographs(), 2)]


def gpt2(folder: Path) -> tuple[Path, list[Feed]]:
    return pretrained.gpt2(folder), token_ids(pretrained.GPT2, 32, folder)[:24]


@dataclass(frozen=True)
class Case:
    prepare: Callable[[Path], tuple[Path, list[Feed]]]
    goal: Literal["latency", "throughput", "memory"]
    max_error: float | None


CASES = {
    "minilm": Case(minilm, "throughput", None),
    "resnet50": Case(resnet50, "latency", 0.1),
    "gpt2": Case(gpt2, "memory", 0.02),
}


def resident_bytes() -> int:
    return 1024 * int(Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0])


def measure(model: Path, file: Path | None, goal: str, feed: Feed) -> float:
    """The cost, as a program that loads the file finds it; without one, that of the default."""
    settings = tenspeed.Settings.from_path(file) if file else tenspeed.Settings(None, tenspeed.SessionOptions(), 1, 1)
    items = settings.batch or 1
    batch = {name: np.concatenate([array] * items) for name, array in feed.items()}
    bytes_before = resident_bytes()
    session = tenspeed.InferenceSession(settings.model or model, settings.session_options)
    session.run(None, batch)
    if goal == "memory":
        return resident_bytes() - bytes_before

    def call(start: float) -> list[float]:
        ticks = [start]
        while ticks[-1] < start + 1:
            session.run(None, batch)
            ticks.append(time.perf_counter())
        return ticks

    with ThreadPoolExecutor(settings.callers) as pool:
        callers = list(pool.map(call, [time.perf_counter()] * settings.callers))
    if goal == "latency":
        return float(np.median(np.diff(callers[0])))
    return (max(ticks[-1] for ticks in callers) - callers[0][0]) / sum(items * (len(ticks) - 1) for ticks in callers)


def error_on(samples: list[Feed], model: Path, file: Path) -> float:
    settings = tenspeed.Settings.from_path(file)
    sessions = (
        tenspeed.InferenceSession(model),
        tenspeed.InferenceSession(settings.model or model, settings.session_options),
    )
    expected, actual = (np.array([session.run(None, feed)[0] for feed in samples], np.float64) for session in sessions)
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def demonstrate(name: str, seconds: float, folder: Path) -> None:
    case, file = CASES[name], folder / f"{name}.tuned.toml"
    model, samples = case.prepare(folder)
    unseen = samples[-UNSEEN_SAMPLES:]
    seen = samples[:-UNSEEN_SAMPLES]
    found = tune(model, file, goal=case.goal, seconds=seconds, max_error=case.max_error, samples=seen)
    for trial in found["trials"]:
        print("  " + ", ".join(f"{k} {v:.4g}" if isinstance(v, float) else f"{k} {v}" for k, v in trial.items()))
    for change, reason in found["skipped"].items():
        print(f"  left out {change}: {reason}")
    if not (gain := found["gain"]):
        print(f"{name}, {case.goal}: the default stays, after {found['seconds']:.0f} s")
        return
    costs = [
        [in_fresh_process(measure, model, settings, case.goal, unseen[0]) for settings in (None, file)]
        for _ in range(ROUNDS)
    ]
    ratios = sorted(usual / tuned for usual, tuned in costs)
    print(
        f"{name}, {case.goal}, after {found['seconds']:.0f} s: "
        f"promised {gain['estimate']:.2f} ({gain['low']:.2f} to {gain['high']:.2f}), "
        f"found {statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f}); "
        f"error {found['winner']['error']:.2g}, and {error_on(unseen, model, file):.2g} on unseen samples"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", action="append", choices=list(CASES), help="all by default")
    parser.add_argument("--seconds", type=float, default=60, help="the time budget of each")
    parser.add_argument("--folder", type=Path, default=DEFAULT_FOLDER, help="for the models and the settings")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.case or CASES:
        demonstrate(name, arguments.seconds, arguments.folder)


if __name__ == "__main__":
    main()
