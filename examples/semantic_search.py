"""Ranks sentences against a question with all-MiniLM-L6-v2, and times Tenspeed beside ONNX Runtime.

Needs huggingface_hub, tokenizers (before 1.0) and onnxruntime. The first run downloads 90 MB.
"""

import argparse
import statistics
import time
from typing import Any

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

import tenspeed

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
QUESTION = "How do I keep bread from going stale?"
SENTENCES = [
    "The night train to Vienna leaves from platform nine.",
    "Wrap the loaf in a cloth and store it at room temperature, or freeze it in slices.",
    "A mutex lets only one thread at a time touch shared data.",
    "Sourdough needs a lively starter and a long, cool rise.",
    "Tomato plants want six hours of sun a day.",
]

Feed = dict[str, NDArray[np.int64]]


def tokenize(texts: list[str]) -> Feed:
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.enable_padding()  # to the longest text
    encodings = tokenizer.encode_batch(texts)
    return {
        "input_ids": np.array([each.ids for each in encodings], np.int64),
        "attention_mask": np.array([each.attention_mask for each in encodings], np.int64),
        "token_type_ids": np.array([each.type_ids for each in encodings], np.int64),
    }


def embed(session: Any, feed: Feed) -> NDArray[np.float32]:
    """A unit vector for each text: the direction of the mean of its tokens."""
    tokens = session.run(None, feed)[0]
    sums = (tokens * feed["attention_mask"][..., None]).sum(axis=1)
    return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True), np.float32)


def median_milliseconds(sessions: list[Any], feed: Feed) -> list[float]:
    """The sessions take turns, so that a change in the machine's speed meets them all."""
    seconds: list[list[float]] = [[] for _ in sessions]
    for _ in range(5):
        for session, samples in zip(sessions, seconds, strict=True):
            time.sleep(0.2)  # lets the other engine's threads stop spinning
            for _ in range(8):
                start = time.perf_counter()
                session.run(None, feed)
                samples.append(time.perf_counter() - start)
    return [1e3 * statistics.median(samples) for samples in seconds]


def open_session(ort: Any, path: str, threads: int) -> Any:
    """The same code serves both engines."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    return ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", nargs="?", default=QUESTION)
    parser.add_argument("sentences", nargs="*", default=SENTENCES)
    arguments = parser.parse_args()

    path = hf_hub_download(REPOSITORY, "onnx/model.onnx")
    feed = tokenize([arguments.question, *arguments.sentences])
    session = open_session(tenspeed, path, threads=0)
    vectors = embed(session, feed)

    print(f"{arguments.question}\n")
    for similarity, sentence in sorted(zip(vectors[1:] @ vectors[0], arguments.sentences, strict=True), reverse=True):
        print(f"  {similarity:5.2f}  {sentence}")

    threads = session.report()["threads"]
    peer = open_session(onnxruntime, path, threads)
    ours, theirs = median_milliseconds([session, peer], feed)
    texts, tokens = feed["input_ids"].shape
    print(f"\n{texts} texts of {tokens} tokens; threads: {threads}")
    print(f"  Tenspeed      {ours:7.2f} ms  ({theirs / ours:.2f}x)")
    print(f"  ONNX Runtime  {theirs:7.2f} ms")
    print(f"The largest difference between their embeddings is {np.abs(vectors - embed(peer, feed)).max():.1e}.")


if __name__ == "__main__":
    main()
