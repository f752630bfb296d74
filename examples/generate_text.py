"""Quantises SmolLM2-135M-Instruct to 4 bits, and answers a question with it.

Needs huggingface_hub, tokenizers (before 1.0), onnx and safetensors. The first run downloads 270 MB.
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from llama_to_onnx import convert
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import tenspeed
from tenspeed.quantization import MatMulNBitsQuantizer

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = "What is the capital of France, and what is it known for?"
CHAT = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"


def quantize(source: Path, target: Path, bits: int) -> None:
    # Accuracy level 4 lets the products run on 8-bit integers.
    quantizer = MatMulNBitsQuantizer(
        source, bits=bits, block_size=32, accuracy_level=4, op_types_to_quantize=("MatMul", "Gather")
    )
    quantizer.process()
    quantizer.model.save_model_to_file(target)


def generate(session: tenspeed.InferenceSession, prompt: list[int], end: int) -> Iterator[int]:
    """The likeliest token, again and again. Each run gets the keys and values that the one before gave."""
    caches = [port for port in session.get_inputs() if port.name.startswith("past")]
    past = [np.zeros([size if isinstance(size, int) else 0 for size in port.shape], np.float32) for port in caches]
    tokens, total = prompt, len(prompt)
    while True:
        feed = {"input_ids": np.array([tokens], np.int64), "attention_mask": np.ones((1, total), np.int64)}
        logits, *past = session.run(None, feed | {port.name: value for port, value in zip(caches, past, strict=True)})
        if (token := int(logits[0, -1].argmax())) == end:
            return
        yield token
        tokens, total = [token], total + 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", nargs="?", default=QUESTION)
    parser.add_argument("--bits", type=int, choices=[4, 8], default=4)
    parser.add_argument("--tokens", type=int, default=64, metavar="N", help="the most to generate")
    arguments = parser.parse_args()

    config = json.loads(Path(hf_hub_download(REPOSITORY, "config.json")).read_text())
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "float32.onnx"), Path(folder, "quantized.onnx")
        convert(config, hf_hub_download(REPOSITORY, "model.safetensors"), source)
        quantize(source, target, arguments.bits)
        print(f"Quantised from {source.stat().st_size >> 20} to {target.stat().st_size >> 20} MiB.", file=sys.stderr)
        session = tenspeed.InferenceSession(target)

    prompt = tokenizer.encode(CHAT.format(arguments.question)).ids
    stream, times = DecodeStream(skip_special_tokens=True), []
    for token in islice(generate(session, prompt, config["eos_token_id"]), max(arguments.tokens, 0)):
        times.append(time.perf_counter())
        print(stream.step(tokenizer, token) or "", end="", flush=True)
    print()
    if len(times) > 1:
        print(f"{(len(times) - 1) / (times[-1] - times[0]):.1f} tokens a second.", file=sys.stderr)


if __name__ == "__main__":
    main()
