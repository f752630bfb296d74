"""The operators of ai.onnx.ml."""

from concurrent.futures import ThreadPoolExecutor
from statistics import NormalDist

import numpy as np
import pytest
from one_node import model_and_feed, normal
from onnx import helper

from support import assert_same, parse, run_at_every_level, run_in_ort, session
from tenspeed.capi.onnxruntime_pybind11_state import InvalidArgument

X = normal(7, 4)
WORDS = np.array([["b", "zz"], ["", "a"]], object)


def floats(*shape):
    return normal(*shape).ravel().tolist()


def ml_model(op, *inputs, version=3, **attributes):
    model, feed = model_and_feed(f"ai.onnx.ml.{op}", inputs, outputs=1 + op.endswith("Classifier"), **attributes)
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", version))
    return model, feed


def run(op, *inputs, **attributes):
    return run_at_every_level(*ml_model(op, *inputs, **attributes))


def check(op, *inputs, **attributes):
    assert_same(run(op, *inputs, **attributes), run_in_ort(*ml_model(op, *inputs, **attributes)))


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("Scaler", [X], {"offset": floats(4), "scale": floats(1, 4)}),
        ("Scaler", [np.int64(X * 9)], {"offset": [1.5], "scale": [2.0]}),
        ("Imputer", [np.where(X > 0, X, np.nan)], {"imputed_value_floats": floats(4), "replaced_value_float": np.nan}),
        ("Imputer", [np.int64(X)], {"imputed_value_int64s": [7]}),
        ("Binarizer", [X], {"threshold": 0.5}),
        *[("Normalizer", [np.vstack([X, 0 * X])], {"norm": norm}) for norm in ("MAX", "L1", "L2")],
        ("ArrayFeatureExtractor", [X, [[3, 0, 3]]], {}),
        ("ArrayFeatureExtractor", [WORDS[0], [1]], {}),
        ("FeatureVectorizer", [X, X**2], {"inputdimensions": [2, 5]}),
        ("CategoryMapper", [WORDS], {"cats_strings": ["a", "b"], "cats_int64s": [5, 6]}),
        ("CategoryMapper", [[6, 1]], {"cats_strings": ["a", "b"], "cats_int64s": [5, 6], "default_string": "?"}),
        ("LabelEncoder", [WORDS], {"classes_strings": ["a", "b"], "version": 1}),
        ("LabelEncoder", [[1, 2]], {"classes_strings": ["a", "b"], "version": 1}),
        ("LabelEncoder", [WORDS], {"keys_strings": ["a", ""], "values_floats": [1.5, 2.5]}),
        (
            "LabelEncoder",
            [np.float32([-0.0, np.nan, 2])],
            {"keys_floats": [0.0, np.nan], "values_strings": ["zero", "nan"], "version": 4},
        ),
        ("OneHotEncoder", [WORDS], {"cats_strings": ["a", "b", "c"]}),
        ("OneHotEncoder", [X], {"cats_int64s": [1, -1, 0]}),
        ("LinearRegressor", [X], {"coefficients": floats(2, 4), "intercepts": floats(2), "targets": 2}),
        ("LinearRegressor", [X[0]], {"coefficients": floats(4)}),
        ("LinearClassifier", [X], {"coefficients": floats(4), "intercepts": [0.1], "classlabels_ints": [4, 9]}),
        ("SVMRegressor", [X], {"coefficients": floats(4), "rho": [0.1], "one_class": 1, "kernel_params": [0.0] * 3}),
    ],
)
def test_tensor_operators(op, inputs, attributes):
    check(op, *inputs, **attributes)


@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"])
def test_post_transforms(transform):
    model = {"coefficients": floats(2, 4) + [0.0] * 4, "intercepts": [0.1, 0.2, 0.0]}
    check("LinearClassifier", X, **model, classlabels_strings=["a", "b", "c"], post_transform=transform)


def test_probit_is_the_normal_quantile():
    p = np.float32([1e-30, 1e-5, 0.2, 0.5, 0.9, 0.9999])
    y = run("LinearRegressor", p[:, None], coefficients=[1.0], post_transform="PROBIT")
    np.testing.assert_allclose(y[:, 0], [NormalDist().inv_cdf(float(each)) for each in p], rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
@pytest.mark.parametrize("classes", [2, 4])
def test_support_vector_machines(kernel, classes):
    pairs, count = classes * (classes - 1) // 2, 2 * classes + 1
    shared = {"kernel_type": kernel, "kernel_params": [0.3, 0.5, 3.0], "support_vectors": floats(count, 4)}
    check("SVMRegressor", X, **shared, n_supports=count, coefficients=floats(count), rho=[0.2])
    shared |= {"vectors_per_class": [3] + [2] * (classes - 1), "classlabels_ints": list(range(5, 5 + classes))}
    shared |= {"coefficients": floats(classes - 1, count), "rho": floats(pairs)}
    check("SVMClassifier", X, **shared)
    check("SVMClassifier", X, **shared, prob_a=[-0.4] * pairs, prob_b=floats(1, pairs))


def forest(prefix, targets, trees=11, modes=("LEQ",), missing=0, positive=False):
    """Lopsided trees of nine nodes, whose thresholds are among the values of `samples`."""
    rng = np.random.default_rng(trees)
    branches = {0: (1, 2), 2: (4, 3), 3: (5, 6), 6: (8, 7)}
    nodes = [(tree, node) for tree in range(trees) for node in range(9)]
    leaves = [(tree, node, target) for tree, node in nodes if node not in branches for target in targets]
    weights = rng.uniform(0 if positive else -1, 1, len(leaves)) / trees
    return {
        "nodes_treeids": [tree for tree, _ in nodes],
        "nodes_nodeids": [node for _, node in nodes],
        "nodes_modes": [f"BRANCH_{rng.choice(modes)}" if node in branches else "LEAF" for _, node in nodes],
        "nodes_featureids": rng.integers(0, 4, len(nodes)).tolist(),
        "nodes_values": (rng.integers(-2, 3, len(nodes)) / 2).tolist(),
        "nodes_truenodeids": [branches.get(node, (0, 0))[0] for _, node in nodes],
        "nodes_falsenodeids": [branches.get(node, (0, 0))[1] for _, node in nodes],
        "nodes_missing_value_tracks_true": rng.integers(0, missing + 1, len(nodes)).tolist(),
        **{f"{prefix}_{name}": [leaf[i] for leaf in leaves] for i, name in enumerate(["treeids", "nodeids", "ids"])},
        f"{prefix}_weights": weights.tolist(),
    }


def samples(rows):
    x = np.round(normal(rows, 4) * 2) / 2
    return np.where(np.abs(x) > 1, np.nan, x)


@pytest.mark.parametrize("rows", [1, 13, 1030])
@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize("options", [{}, {"modes": ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"], "missing": 1}])
def test_tree_regressor(rows, aggregate, options):
    trees = forest("target", [0, 2], **options)
    check(
        "TreeEnsembleRegressor",
        samples(rows),
        **trees,
        n_targets=3,
        aggregate_function=aggregate,
        base_values=[0.5, 0.0, -2.0],
    )


@pytest.mark.parametrize(
    ("trees", "attributes"),
    [
        (forest("class", [0, 1, 2]), {"classlabels_strings": ["x", "y", "z"], "post_transform": "SOFTMAX"}),
        (forest("class", [0], positive=True), {"classlabels_int64s": [3, 8]}),
        (forest("class", [0]), {"classlabels_int64s": [0, 1], "post_transform": "LOGISTIC", "base_values": [0.1]}),
        (forest("class", [0]), {"classlabels_strings": ["no", "yes"]}),
    ],
)
def test_tree_classifier(trees, attributes):
    check("TreeEnsembleClassifier", samples(40), **trees, **attributes)


def test_a_target_without_weights_keeps_its_base_value():
    y = run("TreeEnsembleRegressor", X, **forest("target", [0]), n_targets=2, base_values=[0.0, 2.5])
    assert y[:, 1].tolist() == [2.5] * len(X)


def test_threads_may_make_the_first_run_together():
    model, feed = ml_model("TreeEnsembleRegressor", samples(9), **forest("target", [0], trees=500), n_targets=1)
    loaded = session(model)
    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(lambda _: loaded.run(None, feed)[0], range(4))), [run_in_ort(model, feed)] * 4)


@pytest.mark.parametrize(
    ("name", "position", "value", "message"),
    [
        ("nodes_truenodeids", 6, 2, "form a cycle"),
        ("nodes_truenodeids", 0, 0, "form a cycle"),
        ("nodes_falsenodeids", 0, 99, "tree 0 has no node 99"),
        ("nodes_nodeids", 1, 0, "two nodes numbered 0"),
        ("nodes_featureids", 0, 4, "read feature 4, but the input has 4"),
        ("nodes_featureids", 0, -1, "feature -1 is out of range"),
        ("nodes_modes", 0, "BRANCH", "not a node mode"),
        ("target_ids", 0, 1, "target 1 is not among the 1"),
        ("nodes_values", slice(1), [], "nodes_values must have 99 elements"),
    ],
)
def test_broken_trees_are_refused(name, position, value, message):
    trees = forest("target", [0])
    trees[name][position] = value
    with pytest.raises(InvalidArgument, match=message):
        run("TreeEnsembleRegressor", X, **trees, n_targets=1)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("Scaler", [X], {"offset": floats(3), "scale": floats(3)}, "offset must have 4 elements"),
        ("ArrayFeatureExtractor", [X, [4]], {}, "index 4 is out of range"),
        ("OneHotEncoder", [WORDS], {"cats_strings": ["b"], "zeros": 0}, "element 1 is not among"),
        ("LabelEncoder", [WORDS], {"keys_int64s": [1], "values_int64s": [2]}, "cannot match"),
        ("LabelEncoder", [[1]], {"keys_int64s": [0, 1], "values_int64s": [2]}, "values must have 2 elements"),
        ("LinearClassifier", [X], {"coefficients": floats(8), "classlabels_ints": [1, 2, 3]}, "must have 12"),
        ("SVMClassifier", [X], {"vectors_per_class": [1, 1], "classlabels_ints": [1, 2]}, "must have 8"),
    ],
)
def test_tables_that_do_not_fit_are_refused(op, inputs, attributes, message):
    with pytest.raises(InvalidArgument, match=message):
        run(op, *inputs, **attributes)


@pytest.mark.parametrize(
    ("given", "result", "op", "x"),
    [
        ("float[n,4]", "seq(map(string,float))", 'ZipMap<classlabels_strings=["d","a","c","b"]>', X),
        ("float[4]", "seq(map(int64,float))", "ZipMap<classlabels_int64s=[9,2,5,-1]>", X[0]),
        (
            "map(string,float)",
            "float[1,3]",
            'DictVectorizer<string_vocabulary=["a","b","c"]>',
            {"c": 1.5, "z": 2.0, "a": 3.0},
        ),
        ("map(int64,float)", "float[1,n]", "CastMap", {7: 1.5, 2: 2.5}),
        (
            "map(int64,float)",
            "int64[1,4]",
            'CastMap<cast_to="TO_INT64", map_form="SPARSE", max_map=4>',
            {7: 1.5, 2: 2.5, 0: -3.0},
        ),
    ],
)
def test_maps(given, result, op, x):
    model = parse(f"({given} x) => ({result} y) {{ y = ai.onnx.ml.{op}(x) }}")
    assert_same(run_at_every_level(model, x=x), run_in_ort(model, x=x))


MANY = normal(20011, 4)
STUMPS = {
    "nodes_treeids": [0, 0, 0, 1, 1, 1],
    "nodes_nodeids": [0, 1, 2] * 2,
    "nodes_featureids": [0, 0, 0, 3, 0, 0],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"] * 2,
    "nodes_values": [0.1] * 6,
    "nodes_truenodeids": [1] * 6,
    "nodes_falsenodeids": [2] * 6,
    "class_treeids": [0, 0, 1, 1],
    "class_nodeids": [1, 2] * 2,
    "class_ids": [0, 1, 2, 0],
    "class_weights": [0.3, 0.6, 0.5, 0.1],
}
THREE_LINES = {"coefficients": floats(3, 4), "intercepts": floats(3)}


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("LinearRegressor", {"coefficients": floats(4)}),
        ("LinearRegressor", {"coefficients": floats(70, 4), "intercepts": floats(70), "targets": 70}),
        ("LinearClassifier", {**THREE_LINES, "classlabels_ints": [7, 3, 5], "post_transform": "SOFTMAX"}),
        ("LinearClassifier", {**THREE_LINES, "classlabels_strings": ["x", "y", "z"], "post_transform": "LOGISTIC"}),
        ("TreeEnsembleClassifier", {**STUMPS, "classlabels_int64s": [7, 3, 5]}),
        ("TreeEnsembleClassifier", {**STUMPS, "classlabels_strings": ["x", "y", "z"]}),
        ("Normalizer", {"norm": "L1"}),
    ],
)
def test_many_rows_give_one_answer_on_any_number_of_threads(op, attributes):
    model, feed = ml_model(op, MANY, **attributes)
    check(op, MANY, **attributes)
    one, three = (session(model, threads=threads).run(None, feed) for threads in (1, 3))
    for pair in zip(one, three, strict=True):
        np.testing.assert_array_equal(*pair)


def test_an_error_on_another_thread_reaches_the_caller():
    model, feed = ml_model("TreeEnsembleClassifier", MANY[:, :2], **STUMPS, classlabels_int64s=[7, 3, 5])
    with pytest.raises(InvalidArgument, match="read feature 3"):
        session(model, threads=2).run(None, feed)


@pytest.mark.parametrize("threshold", [0.0, 0.5, -np.inf, np.inf])
@pytest.mark.parametrize("missing", [0.25, np.nan])
def test_a_strict_test_fails_at_its_threshold(threshold, missing):
    x = np.float32([0, -0.0, -1e-45, 0.5, 0.49999997, -np.inf, np.inf, missing])[:, None].repeat(4, axis=1)
    changes = {"nodes_modes": ["BRANCH_LT", "LEAF", "LEAF"] * 2, "nodes_values": [threshold] * 6}
    trees = STUMPS | changes | {"nodes_missing_value_tracks_true": [1] * 6, "classlabels_int64s": [7, 3, 5]}
    labels, _ = run("TreeEnsembleClassifier", x, **trees)
    assert labels.tolist() == np.where(x[:, 0] >= threshold, 3, 5).tolist()
