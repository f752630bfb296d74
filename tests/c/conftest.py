from pathlib import Path

import numpy as np
import onnx
import pytest

from support import ROOT, call, parse

MODELS = {
    "strings": "(string[n] x) => (string[n] y) { y = StringConcat(x, x) }",
    "sequence": """(seq(float[1,3]) x) => (seq(map(int64, float)) y) {
        rows = ConcatFromSequence<axis=0>(x)  y = ai.onnx.ml.ZipMap<classlabels_int64s=[30, 10, 20]>(rows) }""",
    "map": "(map(int64, float) x) => (float[1,3] y) { y = ai.onnx.ml.DictVectorizer<int64_vocabulary=[5, 6, 7]>(x) }",
    "custom": """<ir_version: 10, opset_import: ["": 21, "test": 1]> custom (float[n,3] x) => (float[n,3] y) {
        one = Constant<value_float=1.0>()  a = test.Scale<factor=2.0>(x)  b = Neg(a)
        y = test.Scale<factor=10.0>(b, one) }""",
}


@pytest.fixture(scope="session")
def library(build_folder):
    return build_folder / "onnxruntime/libonnxruntime.so.1"


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """With the models that the programs load, and their library of operators."""
    folder = tmp_path_factory.mktemp("c")
    product = parse("(float[batch,3] x, float[3] w) => (float[batch,3] y) { y = Mul(x, w) }", w=np.float32([1, 2, 3]))
    product.producer_name, product.model_version = "tests", 7
    onnx.helper.set_model_props(product, {"sample_rate": "16000"})
    for name, model in ({"product": product} | {name: parse(text) for name, text in MODELS.items()}).items():
        onnx.save(model, folder / f"{name}.onnx")
    source = Path(__file__).with_name("custom_operators.c")
    call("cc", "-shared", "-fPIC", "-I", ROOT / "include", source, "-o", folder / "custom_operators.so")
    return folder
