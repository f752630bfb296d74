"""Runs a single operator, with its inputs given as arrays and its attributes as keywords."""

import numpy as np
from onnx import helper, numpy_helper

from support import assert_same, run_at_every_level, run_in_ort


def normal(*shape, dtype=np.float32):
    """Reproducible for a shape."""
    return np.random.default_rng([len(shape), *shape]).standard_normal(shape).astype(dtype)


def model_and_feed(op, inputs, opset=21, outputs=1, fixed_sizes=False, **attributes):
    """An input of None is omitted. Unless sizes are fixed, the shape rule meets symbols before it meets numbers."""
    domain, _, op = op.rpartition(".")
    names = ["" if value is None else f"x{i}" for i, value in enumerate(inputs)]
    feed = {name: np.asarray(value) for name, value in zip(names, inputs, strict=True) if name}
    results = [f"y{i}" for i in range(outputs)]
    declared = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape if fixed_sizes else [None] * value.ndim
        )
        for name, value in feed.items()
    ]
    node = helper.make_node(op, names, results, domain=domain, **attributes)
    graph = helper.make_graph([node], op, declared, [helper.make_empty_tensor_value_info(name) for name in results])
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feed


def run(op, *inputs, **options):
    result = run_at_every_level(*model_and_feed(op, inputs, **options))
    if op.startswith("com.microsoft.") or op == "Attention":  # passes write these out where sizes are fixed
        assert_same(run_at_every_level(*model_and_feed(op, inputs, **options | {"fixed_sizes": True})), result)
    return result


def assert_matches_ort(op, *inputs, **options):
    """Both with everything fed, and with all but the first input constant."""
    model, feed = model_and_feed(op, inputs, fixed_sizes=True, **options)
    expected = run_in_ort(model, feed)
    assert_same(run(op, *inputs, **options), expected)
    del model.graph.input[1:]
    model.graph.initializer.extend(numpy_helper.from_array(feed.pop(name), name) for name in list(feed)[1:])
    assert_same(run_at_every_level(model, feed), expected)
