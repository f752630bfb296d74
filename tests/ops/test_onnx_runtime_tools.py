"""What ONNX Runtime's optimisers and quantisers make of small models must load, and give its answers."""

import warnings

import numpy as np
import onnx
import pytest

from support import LEVELS, relative_l2, run_in_ort, session

pytestmark = pytest.mark.slow

RANDOM = np.random.default_rng(0)
IDS = RANDOM.integers(0, 50, (2, 7))
FEEDS = {
    "bert": {"input_ids": IDS, "attention_mask": np.int64(np.arange(7) < [[7], [5]]), "token_type_ids": IDS % 2},
    "gpt2": {"input_ids": IDS, "attention_mask": np.ones_like(IDS)},
    "cnn": {"x": RANDOM.standard_normal((2, 3, 16, 16), np.float32)},
}


def build(name):
    import torch
    import transformers
    from torch import nn

    class Cnn(nn.Module):
        def __init__(self):
            super().__init__()
            self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2))
            self.branch = nn.Sequential(nn.Conv2d(8, 8, 3, padding=1, groups=8), nn.SiLU(), nn.Conv2d(8, 8, 1))
            pools = [nn.LeakyReLU(), nn.AvgPool2d(2), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
            self.head = nn.Sequential(*pools, nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 10))

        def forward(self, x):
            x = self.stem(x)
            return self.head(torch.cat([x, x + self.branch(x)], 1))

    class Encoder(nn.Module):
        def __init__(self, model):
            super().__init__()
            self.model = model

        def forward(self, *inputs):
            return self.model(**dict(zip(FEEDS[name], inputs, strict=True)), use_cache=False)[0]

    torch.manual_seed(0)
    if name == "cnn":
        return Cnn()
    sizes = {"vocab_size": 50, "hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(name, **sizes, intermediate_size=64, initializer_range=0.2)
    return Encoder(transformers.AutoModel.from_config(config, attn_implementation="eager"))


@pytest.fixture(scope="module", params=list(FEEDS))
def exported(request, tmp_path_factory):
    import torch

    name, feed = request.param, FEEDS[request.param]
    path = tmp_path_factory.mktemp(name) / f"{name}.onnx"
    inputs = tuple(map(torch.from_numpy, feed.values()))
    axes = {key: {0: "batch"} if name == "cnn" else {0: "batch", 1: "tokens"} for key in feed}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about tracing
        torch.onnx.export(
            build(name).eval(), inputs, path, input_names=list(feed), dynamic_axes=axes, dynamo=False, opset_version=17
        )
    return path


def optimise(source, target):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(target)
    options.log_severity_level = 4
    onnxruntime.InferenceSession(source, options)


def fuse_transformer(source, target):
    from onnxruntime.transformers.optimizer import optimize_model

    kind = "gpt2" if source.stem == "gpt2" else "bert"
    optimize_model(str(source), kind, num_heads=2, hidden_size=32, opt_level=0).save_model_to_file(str(target))


def quantize_dynamically(source, target):
    from onnxruntime import quantization

    options = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantization.quantize_dynamic(source, target, weight_type=quantization.QuantType.QUInt8, extra_options=options)


def quantize_statically(form):
    def quantize(source, target):
        from onnxruntime import quantization

        class Reader(quantization.CalibrationDataReader):
            feeds = iter([FEEDS[source.stem]])

            def get_next(self):
                return next(self.feeds, None)

        # With the full range, ONNX Runtime's sums saturate on some processors.
        options = {"quant_format": quantization.QuantFormat[form], "activation_type": quantization.QuantType.QUInt8}
        quantization.quantize_static(source, target, Reader(), reduce_range=True, **options)

    return quantize


def to_4_bits(source, target):
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=16, op_types_to_quantize=("MatMul", "Gather"))
    quantizer.process()
    quantizer.model.save_model_to_file(str(target))


# The steps, and the error allowed: a sum that rounds the other way moves an 8-bit activation by a whole step.
RECIPES = {
    "optimised": ([optimise], 1e-4),
    "fused": ([fuse_transformer], 1e-4),
    "4_bits": ([to_4_bits, optimise], 1e-4),
    "dynamic": ([quantize_dynamically, optimise], 1e-2),
    "fused_dynamic": ([fuse_transformer, quantize_dynamically, optimise], 1e-2),
    "operators": ([quantize_statically("QOperator")], 1e-2),
    "qdq": ([quantize_statically("QDQ"), optimise], 1e-2),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("recipe", RECIPES)
def test_the_result_runs_as_in_onnx_runtime(exported, recipe, tmp_path):
    steps, tolerance = RECIPES[recipe]
    path, feed = exported, FEEDS[exported.stem]
    for number, step in enumerate(steps):
        source, path = path, tmp_path / str(number) / exported.name
        path.parent.mkdir()
        step(source, path)
    expected = run_in_ort(path, feed)
    for level in LEVELS:
        assert relative_l2(session(path, level).run(None, feed)[0], expected) <= tolerance
