"""The benchmark's models as files, and inputs for them."""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

NAMES = ["resnet50", "mobilenetv3", "yolov5s", "vit_b16", "minilm", "bert", "tiny_mlp"]
# To show that the speed is general. Each leans on something that the seven above do not.
TORCHVISION_NAMES = [
    *("convnext_tiny", "densenet121", "efficientnet_b0", "mobilenet_v2", "regnet_y_800mf", "resnext50_32x4d"),
    *("shufflenet_v2_x1_0", "swin_t"),
]
TIMM_NAMES = ["ghostnet_100", "inception_v3", "mixnet_s", "mobilevit_xs", "poolformer_s12"]
OTHER_NAMES = [*TORCHVISION_NAMES, *TIMM_NAMES, "deeplabv3", "lstm", "gru", "dcgan", "quartznet"]
DEFAULT_FOLDER = Path(__file__).parents[1] / "build" / "models"

# The sizes of the named dimensions, unless a caller gives others.
SIZES = {"batch": 1, "seq": 128, "height": 640, "width": 640}

Feed = dict[str, NDArray[Any]]
T = TypeVar("T")


def in_fresh_process(function: Callable[..., T], *arguments: Any) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def model_path(name: str, folder: Path) -> Path:
    """Exports the model if the folder lacks it, in another process, so that PyTorch leaves nothing behind here."""
    path = folder / f"{name}.onnx"
    if not path.exists():
        in_fresh_process(_export, name, path)
    return path


def _export(name: str, path: Path) -> None:
    from bench.export import export

    export(name, path)


def make_input(name: str, shape: list[int], rng: np.random.Generator) -> NDArray[Any]:
    if name == "input_ids":
        return rng.integers(1000, 30000, shape, np.int64)
    if name == "attention_mask":
        # Every text ends in padding, of another length in each row.
        lengths = shape[1] - shape[1] // 10 - np.arange(shape[0])
        return (np.arange(shape[1]) < lengths[:, None]).astype(np.int64)
    noise = rng.standard_normal(shape, np.float32)
    return _waves(shape, rng) + noise / 2 if name == "images" else noise


def _waves(shape: list[int], rng: np.random.Generator) -> NDArray[np.float32]:
    """A slow wave in each channel. Pooling averages plain noise away, and every image would get the same answer."""
    rows, columns = np.ogrid[: shape[2], : shape[3]]
    down, across, phase = rng.uniform(-1, 1, (3, shape[0], shape[1], 1, 1))
    return np.asarray(np.sin((down * rows + across * columns) / 20 + np.pi * phase) + phase, np.float32)


def make_feed(session: Any, *, seed: int = 7, **sizes: int) -> Feed:
    """Seeded inputs for a session of either engine."""
    rng = np.random.default_rng(seed)
    sizes = SIZES | sizes
    return {
        port.name: make_input(port.name, [sizes[dim] if isinstance(dim, str) else dim for dim in port.shape], rng)
        for port in session.get_inputs()
    }
