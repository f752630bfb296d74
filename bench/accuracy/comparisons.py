"""Both quantisers get the same model and arguments, and one engine runs both results."""

import importlib
import itertools
import re
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

from bench.accuracy import data, pretrained

MINILM = "Xenova/all-MiniLM-L6-v2"

Feed = dict[str, NDArray[Any]]


@dataclass
class Row:
    arguments: str
    measure: str
    ours: float
    theirs: float
    lower_is_better: bool = False

    @property
    def is_no_worse(self) -> bool:
        return self.ours <= self.theirs if self.lower_is_better else self.ours >= self.theirs


@dataclass
class Setting:
    folder: Path
    engine: str = "onnxruntime"
    threads: int = 0

    def run(self, path: Path, feeds: list[Feed]) -> Iterator[NDArray[np.float32]]:
        engine = importlib.import_module(self.engine)
        options = engine.SessionOptions()
        options.intra_op_num_threads = self.threads
        session = engine.InferenceSession(path, options, ["CPUExecutionProvider"])
        return (session.run(None, feed)[0] for feed in feeds)

    def with_each_quantiser(self, quantize: Callable[[Any, Path], object]) -> Iterator[Path]:
        """Ours first. `quantize` gets the package, and the path to write."""
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            for package in ("tenspeed", "onnxruntime"):
                importlib.import_module(f"{package}.quantization.matmul_nbits_quantizer")
                quantize(importlib.import_module(f"{package}.quantization"), Path(scratch, f"{package}.onnx"))
                yield Path(scratch, f"{package}.onnx")


class Reader:
    def __init__(self, feeds: list[Feed]) -> None:
        self.feeds = iter(feeds)

    def get_next(self) -> Feed | None:
        return next(self.feeds, None)


def minilm(setting: Setting) -> Iterator[Row]:
    source = Path(hf_hub_download(MINILM, "onnx/model.onnx"))
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    tokenizer.no_padding()
    sentences = [each for text in data.news_articles(setting.folder) for each in re.split(r"(?<=\.) ", text)[:2]]
    tokens = [np.array([each.ids], np.int64) for each in tokenizer.encode_batch(sentences)]
    feeds = [{"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids} for ids in tokens]

    def embed(path: Path) -> NDArray[np.float64]:
        means = np.array([states[0].mean(0) for states in setting.run(path, feeds)], np.float64)
        return np.asarray(means / np.linalg.norm(means, axis=1, keepdims=True))

    def compare(per_channel: bool) -> Row:
        paths = setting.with_each_quantiser(lambda q, path: q.quantize_dynamic(source, path, per_channel=per_channel))
        ours, theirs = (float((embed(path) * expected).sum(1).mean()) for path in paths)
        measure = f"Mean cosine to float32, {len(feeds)} sentences"
        return Row(f"dynamic, per {'channel' if per_channel else 'tensor'}", measure, ours, theirs)

    expected = embed(source)
    yield from map(compare, (False, True))


def resnet50(setting: Setting) -> Iterator[Row]:
    source, photos = pretrained.resnet50(setting.folder), data.photographs()
    calibration = [{"images": image[None]} for image in data.crops(photos[::4], 3)]
    feeds = [{"images": image[None]} for image in data.crops([each for each in photos if each not in photos[::4]], 20)]

    def classify(path: Path) -> NDArray[np.int64]:
        return np.array([logits.argmax() for logits in setting.run(path, feeds)])

    def compare(method: str) -> Row:
        def quantize(q: Any, path: Path) -> None:
            choices = {"activation_type": q.QuantType.QUInt8, "calibrate_method": q.CalibrationMethod[method]}
            q.quant_pre_process(source, path, skip_symbolic_shape=True)
            q.quantize_static(path, path, Reader(calibration), per_channel=True, **choices)

        ours, theirs = (float(np.mean(classify(path) == expected)) for path in setting.with_each_quantiser(quantize))
        return Row(f"static, per channel, {method}", f"Top-1 agreement with float32, {len(feeds)} crops", ours, theirs)

    expected = classify(source)
    yield from map(compare, ("MinMax", "Entropy", "Percentile"))


def gpt2(setting: Setting) -> Iterator[Row]:
    source = pretrained.gpt2(setting.folder)
    tokenizer = Tokenizer.from_file(hf_hub_download(pretrained.GPT2, "tokenizer.json"))
    text = "\n\n".join(article.strip() for article in data.news_articles(setting.folder))
    windows = np.array(tokenizer.encode(text).ids[: 16 * 256], np.int64).reshape(16, 256)

    def perplexity(path: Path) -> float:
        losses = []
        for ids, logits in zip(windows, setting.run(path, [{"input_ids": ids[None]} for ids in windows]), strict=True):
            scores = logits[0, :-1] - logits[0, :-1].max(1, keepdims=True)
            losses.append(np.log(np.exp(scores).sum(1)) - scores[np.arange(len(scores)), ids[1:]])
        return float(np.exp(np.mean(losses, dtype=np.float64)))

    def compare(excluded: list[str], block_size: int, symmetric: bool) -> Row:
        def quantize(q: Any, path: Path) -> None:
            choices = {"block_size": block_size, "is_symmetric": symmetric, "nodes_to_exclude": excluded}
            quantizer = q.matmul_nbits_quantizer.MatMulNBitsQuantizer(str(source), bits=4, **choices)
            quantizer.process()
            quantizer.model.save_model_to_file(str(path))

        ours, theirs = map(perplexity, setting.with_each_quantiser(quantize))
        blocks = f"{'symmetric ' if symmetric else ''}blocks of {block_size}"
        arguments = f"4 bits, {blocks}, {'but for the output layer' if excluded else 'every layer'}"
        return Row(arguments, measure, ours, theirs, lower_is_better=True)

    measure = f"Perplexity, {windows.size} tokens; {perplexity(source):.2f} in float32"
    # GPT-2's output layer suffers far more from rounding than all its other layers together.
    output_layer = [node.name for node in onnx.load(source).graph.node if "logits" in node.output]
    yield from itertools.starmap(compare, itertools.product((output_layer, []), (32, 128), (False, True)))


COMPARISONS = {"minilm": minilm, "resnet50": resnet50, "gpt2": gpt2}
