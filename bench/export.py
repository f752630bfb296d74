"""Builds real architectures with seeded random weights, and exports them. Needs torch, torchvision, timm and
transformers."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from bench.models import SIZES, TIMM_NAMES, TORCHVISION_NAMES, make_input
from bench.small_networks import Tagger, image_generator, speech_encoder
from bench.yolo import YoloV5s


class TextEncoder(nn.Module):
    def __init__(self, layers: int, width: int) -> None:
        from transformers import BertConfig, BertModel

        super().__init__()
        config = BertConfig(num_hidden_layers=layers, hidden_size=width, intermediate_size=4 * width)
        config._attn_implementation = "eager"
        self.encoder = BertModel(config, add_pooling_layer=False)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        return self.encoder(input_ids, attention_mask=attention_mask)[0]


def from_torchvision(name: str, **options: None) -> nn.Module:
    import torchvision

    return torchvision.models.get_model(name, weights=None, **options)


def from_timm(name: str) -> nn.Module:
    import timm

    return timm.create_model(name, pretrained=False)


@dataclass
class Architecture:
    build: Callable[[], nn.Module]
    inputs: dict[str, tuple[int | str, ...]]


PHOTO: dict[str, tuple[int | str, ...]] = {"images": ("batch", 3, 224, 224)}
TOKENS: dict[str, tuple[int | str, ...]] = {"input_ids": ("batch", "seq"), "attention_mask": ("batch", "seq")}

ARCHITECTURES = {
    "resnet50": Architecture(lambda: from_torchvision("resnet50"), PHOTO),
    "mobilenetv3": Architecture(lambda: from_torchvision("mobilenet_v3_large"), PHOTO),
    "yolov5s": Architecture(YoloV5s, {"images": ("batch", 3, "height", "width")}),
    "vit_b16": Architecture(lambda: from_timm("vit_base_patch16_224"), PHOTO),
    "minilm": Architecture(lambda: TextEncoder(layers=6, width=384), TOKENS),
    "bert": Architecture(lambda: TextEncoder(layers=12, width=768), TOKENS),
    "tiny_mlp": Architecture(
        lambda: nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4)), {"x": ("batch", 16)}
    ),
    **{name: Architecture(partial(from_torchvision, name), PHOTO) for name in TORCHVISION_NAMES},
    **{name: Architecture(partial(from_timm, name), PHOTO) for name in TIMM_NAMES},
    "deeplabv3": Architecture(lambda: from_torchvision("deeplabv3_mobilenet_v3_large", weights_backbone=None), PHOTO),
    "lstm": Architecture(lambda: Tagger(nn.LSTM), {"x": (1, "seq", 128)}),
    "gru": Architecture(lambda: Tagger(nn.GRU), {"x": (1, "seq", 128)}),
    "dcgan": Architecture(image_generator, {"x": ("batch", 512, 4, 4)}),
    "quartznet": Architecture(speech_encoder, {"x": ("batch", 64, 600)}),
}


def randomise_vectors(model: nn.Module) -> None:
    """Fresh biases are 0 and fresh gains 1, so an engine that dropped them would still be right."""
    for name, parameter in model.named_parameters():
        if parameter.ndim == 1 or name == "cls_token":
            parameter.add_(torch.empty_like(parameter).uniform_(-0.15, 0.15))


def calibrate_batch_norms(model: nn.Module, example: tuple[Tensor, ...]) -> None:
    """Scales each to what it meets. Untrained activations would fade to denormals, which are slow, or blow up."""

    def adopt_scale(norm: nn.BatchNorm2d, inputs: tuple[Tensor, ...]) -> None:
        norm.running_var = inputs[0].square().mean().repeat(norm.num_features)

    norms = [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]
    handles = [norm.register_forward_pre_hook(adopt_scale) for norm in norms]
    model(*example)
    for handle in handles:
        handle.remove()


def seeded_model(name: str) -> tuple[nn.Module, tuple[Tensor, ...]]:
    """The same weights at every call, and an example of the inputs."""
    architecture = ARCHITECTURES[name]
    rng = np.random.default_rng(1)
    example = tuple(
        torch.from_numpy(make_input(port, [SIZES[dim] if isinstance(dim, str) else dim for dim in dims], rng))
        for port, dims in architecture.inputs.items()
    )
    torch.manual_seed(1)
    model = architecture.build().eval()
    with torch.no_grad():
        randomise_vectors(model)
        calibrate_batch_norms(model, example)
    return model, example


def export(name: str, path: Path) -> None:
    architecture = ARCHITECTURES[name]
    model, example = seeded_model(name)
    named_axes = {
        port: {axis: dim for axis, dim in enumerate(dims) if isinstance(dim, str)}
        for port, dims in architecture.inputs.items()
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_suffix(".part")
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the tracer warns of every Python condition on a shape
        torch.onnx.export(
            model,
            example,
            unfinished,
            input_names=list(architecture.inputs),
            output_names=["out"],
            dynamic_axes=named_axes,
            opset_version=17,
            dynamo=False,
        )
    unfinished.replace(path)
