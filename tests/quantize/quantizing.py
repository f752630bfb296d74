"""Small models to quantise, and the checks that every result must pass."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime

from support import parse, relative_l2, run_in_ort, session
from tenspeed.quantization import CalibrationDataReader


def normal(*shape, scale=1.0, seed=0):
    return np.random.default_rng([seed, *shape]).normal(scale=scale, size=shape).astype(np.float32)


def named(model):
    """Each node gets the name of its first output."""
    for node in model.graph.node:
        node.name = node.output[0]
    return model


def network(opset=17):
    """The operators of a convolutional classifier."""
    text = """(float[n,3,12,12] x) => (float[n,5] y) {
        stem = Conv<pads=[1,1,1,1]>(x, w1, b1)  relu = Relu(stem)
        pool = MaxPool<kernel_shape=[2,2], strides=[2,2]>(relu)
        depthwise = Conv<group=8, pads=[1,1,1,1]>(pool, w2)  gate = Sigmoid(depthwise)  silu = Mul(depthwise, gate)
        sum = Add(silu, pool)  leaky = LeakyRelu(sum)  both = Concat<axis=1>(leaky, pool)
        mixed = Conv(both, w3, b3)  mean = GlobalAveragePool(mixed)  flat = Flatten(mean)
        y = Gemm<transB=1>(flat, w4, b4) }"""
    weights = {"w1": normal(8, 3, 3, 3), "w2": normal(8, 1, 3, 3), "w3": normal(6, 16, 1, 1), "w4": normal(5, 6)}
    biases = {"b1": normal(8), "b3": normal(6), "b4": normal(5)}
    return named(parse(text, opset, **{name: w / 4 for name, w in weights.items()}, **biases))


def images(count, seed=1):
    return [{"x": image} for image in normal(count, 1, 3, 12, 12, seed=seed)]


def encoder(opset=17):
    """The operators of a text model, whose last product shares the embedding table."""
    text = """(int64[n,t] ids) => (float[n,t,40] y) {
        rows = Gather(table, ids)  query = MatMul(rows, w1)  keys = Transpose<perm=[0,2,1]>(rows)
        scores = MatMul(query, keys)  shares = Softmax<axis=-1>(scores)  mixed = MatMul(shares, rows)
        up = MatMul(mixed, w2)  active = Tanh(up)  down = MatMul(active, w3)  sum = Add(down, rows)
        tied = Transpose(table)  y = MatMul(sum, tied) }"""
    weights = {"w1": normal(32, 32) / 32, "w2": normal(32, 72) / 6, "w3": normal(72, 32) / 8}
    return named(parse(text, opset, table=normal(40, 32), **weights))


def texts(count, seed=1):
    rng = np.random.default_rng(seed)
    return [{"ids": rng.integers(0, 40, (1, 4 + i % 3))} for i in range(count)]


def product(weights, opset=17):
    kind = "float16" if weights.dtype == np.float16 else "float"
    depth, columns = weights.shape
    return named(parse(f"({kind}[n,{depth}] x) => ({kind}[n,{columns}] y) {{ y = MatMul(x, w) }}", opset, w=weights))


class Reader(CalibrationDataReader):
    def __init__(self, samples):
        self.samples = iter(samples)

    def get_next(self):
        return next(self.samples, None)


def operators(path):
    return Counter(node.op_type for node in onnx.load(path).graph.node)


def constants(path):
    return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in onnx.load(path).graph.initializer}


def node_named(path, name):
    [node] = [node for node in onnx.load(path).graph.node if node.name == name]
    return node


def error_of(path, source, feeds):
    """The larger error of the two engines, both of which must take the file as valid ONNX."""
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.x64quantprecision", "1")  # its AVX2 sums may saturate otherwise
    engines = session(path), onnxruntime.InferenceSession(path, options)
    expected = np.concatenate([np.ravel(run_in_ort(source, feed)) for feed in feeds])
    outputs = (np.concatenate([engine.run(None, feed)[0].ravel() for feed in feeds]) for engine in engines)
    return max(relative_l2(output, expected) for output in outputs)


def plain_error_of(path, source, feeds):
    """By the operators' definitions, so that two quantisers can be compared."""
    return relative_l2(*(np.concatenate([run_in_ort(m, feed).ravel() for feed in feeds]) for m in (path, source)))
