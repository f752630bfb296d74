"""Runs preprocessing, a stage and postprocessing on three streams, ordered by events alone.

The steps before and after are small ONNX graphs, each in a stage and so on a stream of its own. Kernels of your own
take their place in the same way: record an event after the one, and make the other wait for the packet's done event.
Without a GPU all three run on the CPU, in turn.
"""

import argparse
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from numpy.typing import NDArray

from tenspeed.stage import FrameMetadata, FramePacket, OutputPacket, Stage

CAMERA_SHAPE = (1, 90, 160, 3)
FRAMES_IN_FLIGHT = 3


def stage_from_text(graph: str, device: int | None) -> Stage:
    place = "backend = 'cpu'" if device is None else f"backend = 'cuda'\ndevice = {device}"
    with tempfile.TemporaryDirectory() as folder:
        model, config = Path(folder, "model.onnx"), Path(folder, "stage.toml")
        onnx.save(onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {graph}'), model)
        config.write_text(f"[inference]\nmodel = '{model}'\n{place}")
        return Stage.from_path(config)


def preprocessing_for(stage: Stage) -> Stage:
    """From a camera's bytes to the stage's frame."""
    number = onnx.helper.np_dtype_to_tensor_dtype(stage.input_dtype)
    frame_type = f"{onnx.TensorProto.DataType.Name(number).lower()}{list(stage.warmup_shape)}"
    graph = f"""preprocess (uint8{list(CAMERA_SHAPE)} pixels) => ({frame_type} frame) {{
        planes = Transpose<perm=[0, 3, 1, 2]>(pixels)
        numbers = Cast<to=1>(planes)
        sizes = Constant<value_ints={list(stage.warmup_shape)}>()
        resized = Resize<mode="linear">(numbers, "", "", sizes)
        white = Constant<value_float=255.0>()
        scaled = Div(resized, white)
        frame = Cast<to={number}>(scaled)
    }}"""
    return stage_from_text(graph, stage.device)


def postprocessing_for(stage: Stage) -> Stage:
    """From the stage's first output to the position of its highest number."""
    frame = FramePacket(np.zeros(stage.warmup_shape, stage.input_dtype))
    scores = stage.process(frame).outputs[stage.output_names[0]]
    element = onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(scores.dtype)).lower()
    graph = f"""postprocess ({element}{list(scores.shape)} scores) => (int64[1] best) {{
        row = Flatten<axis=0>(scores)
        best = ArgMax<axis=1, keepdims=0>(row)
    }}"""
    return stage_from_text(graph, stage.device)


def hand_on(packet: OutputPacket, stage: Stage) -> OutputPacket:
    """The GPU waits for the packet, and the host does not. The stage keeps the packet's memory until it has read it."""
    first_output = next(iter(packet.outputs.values()))
    return stage.process(FramePacket(first_output, packet.metadata, ready_event=packet.done_event))


def run_pipeline(stage: Stage, pictures: Iterable[NDArray[np.uint8]]) -> Iterator[OutputPacket]:
    """Each packet comes a few frames late, so that reading it leaves the GPU with work to do."""
    preprocessing, postprocessing = preprocessing_for(stage), postprocessing_for(stage)
    stage.reset_telemetry()
    in_flight: deque[OutputPacket] = deque()
    for frame_id, picture in enumerate(pictures):
        prepared = preprocessing.process(FramePacket(picture, FrameMetadata(frame_id)))
        in_flight.append(hand_on(hand_on(prepared, stage), postprocessing))
        if len(in_flight) > FRAMES_IN_FLIGHT:
            yield in_flight.popleft()
    yield from in_flight


def camera(frames: int) -> Iterator[NDArray[np.uint8]]:
    rng = np.random.default_rng(0)
    return (rng.integers(0, 256, CAMERA_SHAPE, np.uint8) for _ in range(frames))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path, help="the TOML file of a stage whose model takes NCHW pictures")
    parser.add_argument("--frames", type=int, default=20)
    arguments = parser.parse_args()

    stage = Stage.from_path(arguments.config)
    for packet in run_pipeline(stage, camera(arguments.frames)):
        print(f"frame {packet.metadata.frame_id}: the highest score is at {packet.outputs['best'].numpy()[0]}")
    span = stage.telemetry().spans["inference"]
    print(f"{stage.provider}: {1e3 * (span.device or span.wall).p50:.3f} ms a frame")


if __name__ == "__main__":
    main()
