"""Small models of seeded random shapes, each of which lands on a vector kernel."""

import numpy as np

from support import parse

ACTIVATIONS = ["Identity", "Relu", "HardSwish", "Sigmoid", "Tanh", "Gelu", "Erf", "Softplus", "LeakyRelu", "Sin"]


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def declare(array):
    return f"{array.dtype.name.replace('float32', 'float')}[{','.join(map(str, array.shape))}]"


def with_input(x, body, output="float", **weights):
    return parse(f"({declare(x)} x) => ({output}[] y) {{ {body} }}", **weights), {"x": x}


def product(rng):
    rows, depth, columns = rng.integers(1, [rng.choice([8, 200]), rng.choice([40, 900]), 200])
    body = f"p = MatMul(x, w)  s = Add(p, b)  y = {rng.choice(ACTIVATIONS)}(s)"
    return with_input(normal(rng, rows, depth), body, w=normal(rng, depth, columns) / 8, b=normal(rng, columns))


def half_product(rng):
    rows, depth, columns = rng.integers(1, [10, 200, 100])
    x, w = (normal(rng, *shape).astype(np.float16) for shape in ((rows, depth), (depth, columns)))
    return with_input(x, "y = MatMul(x, w)", "float16", w=w)


def convolution(rng):
    inputs, outputs, height, width = rng.integers([1, 1, 7, 7], [rng.choice([8, 80]), 80, 30, 30])
    side, stride = rng.choice([1, 3, 3, 5]), rng.integers(1, 3)
    groups = rng.choice([1, 1, inputs])
    outputs = inputs if groups > 1 else outputs
    attributes = f"group={groups}, strides=[{stride},{stride}], pads={[int(side) // 2] * 4}"
    body = f"c = Conv<{attributes}>(x, w, b)  y = {rng.choice(ACTIVATIONS)}(c)"
    weights = normal(rng, outputs, inputs // groups, side, side) / 8
    return with_input(normal(rng, 1, inputs, height, width), body, w=weights, b=normal(rng, outputs))


def pooling(rng):
    op = rng.choice(["MaxPool", "AveragePool"])
    return with_input(normal(rng, 1, *rng.integers(3, 20, 3)), f"y = {op}<kernel_shape=[3,3], pads=[1,1,1,1]>(x)")


def attention(rng):
    length, width = rng.integers(1, 70, 2)
    body = """n = LayerNormalization(x, g)  t = Transpose<perm=[0,1,3,2]>(x)
              s = MatMul(n, t)  p = Softmax(s)  y = MatMul(p, x)"""
    return with_input(normal(rng, 1, 2, length, width + 1), body, g=normal(rng, width + 1) / 4)


def integer_product(rng):
    rows, depth, columns = rng.integers(1, [40, 300, 70])
    x, w = rng.integers(0, 256, (rows, depth), np.uint8), rng.integers(-128, 128, (depth, columns), np.int8)
    return with_input(x, "y = MatMulInteger(x, w, a, b)", "int32", w=w, a=np.uint8(9), b=np.int8(rng.choice([0, -5])))


def integer_convolution(rng):
    channels, side = rng.integers(3, 40), rng.integers(3, 16)
    groups = rng.choice([1, channels])
    x = rng.integers(0, 256, (1, channels, side, side), np.uint8)
    w = rng.integers(-128, 128, (channels, channels // groups, 3, 3), np.int8)
    return with_input(x, f"y = ConvInteger<group={groups}, pads=[1,1,1,1]>(x, w, a)", "int32", w=w, a=np.uint8(77))


def narrow_product(rng):
    rows, blocks, columns = rng.integers(1, [14, 6, 50])
    bits, block, level = rng.choice([4, 8]), rng.choice([16, 32, 64]), rng.choice([0, 4])
    attributes = f"K={blocks * block}, N={columns}, bits={bits}, block_size={block}, accuracy_level={level}"
    w = rng.integers(0, 256, (columns, blocks, block * bits // 8), np.uint8)
    # Rows of such integers lose nothing where they are quantised.
    x = rng.integers(-127, 128, (rows, blocks * block)).astype(np.float32)
    x[:, ::16] = 127
    return with_input(x, f"y = com.microsoft.MatMulNBits<{attributes}>(x, w, s)", w=w, s=normal(rng, columns * blocks))


KINDS = [product, half_product, convolution, pooling, attention, integer_product, integer_convolution, narrow_product]
