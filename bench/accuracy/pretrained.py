"""Exports the two models that are published only as PyTorch weights."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

RESNET = "microsoft/resnet-50"
GPT2 = "openai-community/gpt2"


def resnet50(folder: Path) -> Path:
    path = folder / "resnet50_pretrained.onnx"
    if not path.exists():
        import torch
        from transformers import AutoModelForImageClassification

        model = AutoModelForImageClassification.from_pretrained(RESNET)
        _export(model, lambda x: model(x).logits, "images", torch.zeros(1, 3, 224, 224), {0: "batch"}, path)
    return path


def gpt2(folder: Path) -> Path:
    path = folder / "gpt2_pretrained.onnx"
    if not path.exists():
        import torch
        from transformers import AutoModelForCausalLM
        from transformers.pytorch_utils import Conv1D

        model = AutoModelForCausalLM.from_pretrained(GPT2, attn_implementation="eager", use_cache=False)
        # These layers would become Gemms, which ONNX Runtime's 4-bit quantiser passes over.
        for layer in model.modules():
            if isinstance(layer, Conv1D):
                layer.forward = lambda x, layer=layer: x @ layer.weight + layer.bias
        example = torch.zeros(1, 8, dtype=torch.int64)
        _export(
            model,
            lambda x: model(x, attention_mask=torch.ones_like(x)).logits,
            "input_ids",
            example,
            {1: "tokens"},
            path,
        )
    return path


def _export(
    model: Any, forward: Callable[[Any], Any], name: str, example: Any, axes: dict[int, str], path: Path
) -> None:
    import torch

    logits = torch.nn.Sequential(model)
    logits.forward = forward
    unfinished = path.with_suffix(".part")
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the tracer warns of every Python condition on a shape
        options = {"input_names": [name], "output_names": ["logits"], "dynamic_axes": {name: axes}}
        torch.onnx.export(logits.eval(), (example,), unfinished, opset_version=17, dynamo=False, **options)
    unfinished.replace(path)
