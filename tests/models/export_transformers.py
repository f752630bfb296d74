"""Exports models of the transformers library with their published weights, laid out as optimum lays them out."""

import functools
import re
import warnings

import torch
import transformers
from transformers import DynamicCache, EncoderDecoderCache

BATCH, TOKENS, PAST, SOURCE = 2, 3, 5, 7
CHECKPOINTS = {
    "bert": ("AutoModel", "google-bert/bert-base-uncased"),
    "gpt2": ("AutoModelForCausalLM", "openai-community/gpt2"),
    "llama": ("AutoModelForCausalLM", "HuggingFaceTB/SmolLM2-135M-Instruct"),
    "t5": ("AutoModelForSeq2SeqLM", "google-t5/t5-small"),
    "whisper": ("AutoModelForSpeechSeq2Seq", "openai/whisper-tiny"),
    "vit": ("AutoModelForImageClassification", "google/vit-base-patch16-224"),
    "detr": ("AutoModelForObjectDetection", "facebook/detr-resnet-50"),
    "wav2vec2": ("AutoModelForCTC", "facebook/wav2vec2-base-960h"),
}


@functools.lru_cache(maxsize=1)
def load(family, attention, layers, dtype):
    loader, checkpoint = CHECKPOINTS[family]
    config = transformers.AutoConfig.from_pretrained(checkpoint)
    if layers:
        for name in config.to_dict():
            if re.fullmatch(r"n_layer|(num|num_hidden|num_decoder|encoder|decoder)_layers", name):
                setattr(config, name, layers)
    options = {"config": config, "attn_implementation": attention, "dtype": dtype}
    return getattr(transformers, loader).from_pretrained(checkpoint, **options).eval()


def example(*axes, dtype=torch.float32):
    """An axis is a size, or a name and a size. Gives the tensor and the names of its dynamic axes."""
    shape = [axis[1] if isinstance(axis, tuple) else axis for axis in axes]
    return torch.ones(shape, dtype=dtype), {i: axis[0] for i, axis in enumerate(axes) if isinstance(axis, tuple)}


def integers(name, length):
    return example(("batch", BATCH), (name, length), dtype=torch.int64)


def encoder(family, model):
    """The inputs, and a function from them to the outputs by name."""
    text = {"input_ids": integers("source", SOURCE), "attention_mask": integers("source", SOURCE)}
    inputs = {
        "bert": text,
        "t5": text,
        "whisper": {"input_features": example(("batch", BATCH), 80, 3000)},
        "vit": {"pixel_values": example(("batch", BATCH), 3, 224, 224)},
        "detr": {"pixel_values": example(("batch", BATCH), 3, ("height", 96), ("width", 128))},
        "wav2vec2": {"input_values": example(("batch", BATCH), ("samples", 4000))},
    }[family]
    module = model.get_encoder() if family in ("t5", "whisper") else model
    wanted = ("logits", "pred_boxes") if family == "detr" else ("logits", "last_hidden_state", "pooler_output")
    return inputs, lambda **feed: {name: value for name, value in module(**feed).items() if name in wanted}


def cache_inputs(config, infix, axis):
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    shape = ("batch", BATCH), heads, axis, config.hidden_size // config.num_attention_heads
    names = (f"{layer}{infix}.{kind}" for layer in range(config.num_hidden_layers) for kind in ("key", "value"))
    return {f"past_key_values.{name}": example(*shape) for name in names}


def cache_from(feed, infix):
    cache = DynamicCache()
    pattern = re.compile(rf"past_key_values\.(\d+){infix}\.key")
    for found in filter(None, map(pattern.fullmatch, feed)):
        cache.update(feed[found[0]], feed[found[0].removesuffix("key") + "value"], int(found[1]))
    return cache


def cache_outputs(cache, infix):
    pairs = [{"key": layer.keys, "value": layer.values} for layer in cache.layers]
    return {f"present.{i}{infix}.{kind}": tensor for i, pair in enumerate(pairs) for kind, tensor in pair.items()}


def causal_decoder(model, with_past):
    inputs = {
        "input_ids": integers("tokens", TOKENS),
        "attention_mask": integers("total", TOKENS + PAST * with_past),
        "position_ids": integers("tokens", TOKENS),
    }
    plain = list(inputs)

    def forward(**feed):
        result = model(**{name: feed[name] for name in plain}, past_key_values=cache_from(feed, ""), use_cache=True)
        return {"logits": result.logits} | cache_outputs(result.past_key_values, "")

    return inputs | (cache_inputs(model.config, "", ("past", PAST)) if with_past else {}), forward


def conditional_decoder(family, model, with_past):
    inputs = {
        "input_ids": integers("tokens", TOKENS),
        "encoder_hidden_states": example(("batch", BATCH), ("source", SOURCE), model.config.hidden_size),
    }
    if family == "t5":
        inputs["encoder_attention_mask"] = integers("source", SOURCE)
    if with_past:
        inputs |= cache_inputs(model.config, ".decoder", ("past", PAST))
        inputs |= cache_inputs(model.config, ".encoder", ("source", SOURCE))

    def forward(**feed):
        cache = EncoderDecoderCache(cache_from(feed, ".decoder"), cache_from(feed, ".encoder"))
        logits = model(
            decoder_input_ids=feed["input_ids"],
            encoder_outputs=(feed["encoder_hidden_states"],),
            attention_mask=feed.get("encoder_attention_mask"),
            past_key_values=cache,
            use_cache=True,
        ).logits
        outputs = {"logits": logits} | cache_outputs(cache.self_attention_cache, ".decoder")
        return outputs if with_past else outputs | cache_outputs(cache.cross_attention_cache, ".encoder")

    return inputs, forward


class Positional(torch.nn.Module):
    def __init__(self, model, names, function):
        super().__init__()
        self.model, self.names, self.function = model, names, function

    def forward(self, *tensors):
        return tuple(self.function(**dict(zip(self.names, tensors, strict=True))).values())


@torch.no_grad()
def export(variant, path):
    transformers.logging.set_verbosity_error()
    warnings.simplefilter("ignore")  # the tracer warns of every Python condition on a shape
    torch.set_num_threads(1)
    dtype = getattr(torch, variant.dtype)
    model = load(variant.family, variant.attention, variant.layers, dtype)
    with_past = variant.part == "decoder_with_past"
    if variant.part == "encoder":
        inputs, function = encoder(variant.family, model)
    elif model.config.is_encoder_decoder:
        inputs, function = conditional_decoder(variant.family, model, with_past)
    else:
        inputs, function = causal_decoder(model, with_past)
    tensors = {name: tensor.to(dtype) if tensor.is_floating_point() else tensor for name, (tensor, _) in inputs.items()}
    axes = {name: dynamic for name, (_, dynamic) in inputs.items()}
    if variant.exporter == "torchscript":
        options = {"dynamo": False, "dynamic_axes": axes, "opset_version": 17}
    else:
        shapes = tuple(dict.fromkeys(dynamic, torch.export.Dim.AUTO) for dynamic in axes.values())
        opset = 23 if variant.exporter == "dynamo23" else 18
        options = {"dynamic_shapes": (shapes,), "opset_version": opset, "external_data": False, "verbose": False}
    torch.onnx.export(
        Positional(model, list(inputs), function).eval(),
        tuple(tensors.values()),
        path,
        input_names=list(inputs),
        output_names=list(function(**tensors)),
        **options,
    )
