"""Writes a stage's files into the working directory."""

from pathlib import Path

import numpy as np

from examples import three_streams
from support import parse, run_in_ort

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


def assert_three_streams_find_the_best(stage, frames=12):
    """For a stage of `detector`. The best that the example finds may differ from the true one by rounding."""
    prepare = """(uint8[1,90,160,3] p) => (float[1,3,12,12] f) { t = Transpose<perm=[0,3,1,2]>(p)  c = Cast<to=1>(t)
        s = Constant<value_ints=[1,3,12,12]>()  f = Resize<mode="linear">(c, "", "", s) }"""
    packets = list(three_streams.run_pipeline(stage, three_streams.camera(frames)))
    assert [packet.metadata.frame_id for packet in packets] == list(range(frames))
    for packet, pixels in zip(packets, three_streams.camera(frames), strict=True):
        heat = run_in_ort(detector(), images=run_in_ort(parse(prepare), p=pixels) / 255)[0].ravel()
        assert heat[packet.outputs["best"].numpy()[0]] >= 0.995 * heat.max() > 0
