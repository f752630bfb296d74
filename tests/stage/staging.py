"""Writes a stage's files into the working directory."""

from pathlib import Path

import numpy as np

from support import parse

DETECTOR = """(float[n,3,h,w] images) => (float[n,2,?,?] heat, float[n,2,1,1] score) {
    c = Conv(images, k)  heat = Relu(c)  score = GlobalAveragePool(heat) }"""
PROFILE = """
[input_profile]
name = "images"
min = [1, 3, 8, 8]
opt = [1, 3, 12, 12]
max = [2, 3, 16, 16]
"""


def detector(dtype=np.float32):
    text = DETECTOR.replace("float", "float16") if dtype == np.float16 else DETECTOR
    return parse(text, k=np.random.default_rng(0).normal(size=(2, 3, 3, 3)).astype(dtype))


def picture(seed=0, shape=(1, 3, 12, 12), dtype=np.float32):
    return np.random.default_rng(seed).random(shape).astype(dtype)


def write_config(rest=PROFILE, model=None, backend="cpu"):
    """`rest` goes on in the table [inference]."""
    model = parse(model) if isinstance(model, str) else model or detector()
    Path("model.onnx").write_bytes(model.SerializeToString())
    Path("stage.toml").write_text(f'[inference]\nmodel = "model.onnx"\nbackend = "{backend}"\n{rest}')
    return "stage.toml"
