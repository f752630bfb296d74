"""Exports of scikit-learn's estimators, against ONNX Runtime."""

import importlib

import numpy as np
import pytest

from support import assert_same, run_at_every_level, run_in_ort

pytestmark = pytest.mark.slow

X, UNSEEN = np.random.default_rng(0).standard_normal((2, 120, 5)).astype(np.float32)
TARGET = X[:, 0] + X[:, 1] * X[:, 2]


def make(name, **options):
    module, _, estimator = name.rpartition(".")
    return getattr(importlib.import_module(f"sklearn.{module}"), estimator)(**options)


def as_float32(result):
    """ZipMap's float32 values arrive as Python's floats."""
    if isinstance(result, list):
        return [as_float32(item) for item in result]
    return {key: np.float32(value) for key, value in result.items()} if isinstance(result, dict) else result


def check(estimator, y=None, x=X, unseen=UNSEEN):
    from skl2onnx import to_onnx

    np.random.seed(0)  # the estimators draw from NumPy's global generator
    model = to_onnx(estimator.fit(x, y), x[:1], target_opset={"": 18, "ai.onnx.ml": 3})
    for rows in (unseen, unseen[:1]):
        assert_same(*(as_float32(run(model, X=rows)) for run in (run_at_every_level, run_in_ort)))


@pytest.mark.parametrize("labels", [[3, 7], ["low", "middle", "high"]], ids=["two", "three"])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("tree.DecisionTreeClassifier", {}),
        ("ensemble.RandomForestClassifier", {"n_estimators": 9}),
        ("ensemble.GradientBoostingClassifier", {"n_estimators": 9}),
        ("ensemble.AdaBoostClassifier", {"n_estimators": 5}),
        ("linear_model.LogisticRegression", {}),
        ("svm.LinearSVC", {}),
        ("svm.SVC", {}),
        ("svm.SVC", {"probability": True, "kernel": "poly"}),
        ("naive_bayes.GaussianNB", {}),
        ("neighbors.KNeighborsClassifier", {}),
    ],
)
def test_classifiers(name, options, labels):
    check(make(name, **options), np.array(labels)[np.digitize(TARGET, [-0.3, 0.5][: len(labels) - 1])])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("ensemble.ExtraTreesRegressor", {"n_estimators": 9}),
        ("ensemble.GradientBoostingRegressor", {"n_estimators": 9}),
        ("ensemble.IsolationForest", {"n_estimators": 3}),
        ("linear_model.Ridge", {}),
        ("svm.SVR", {}),
        ("svm.OneClassSVM", {}),
        ("preprocessing.StandardScaler", {}),
        ("preprocessing.Normalizer", {}),
        ("preprocessing.Binarizer", {}),
        ("impute.SimpleImputer", {}),
    ],
)
def test_regressors_and_transformers(name, options):
    check(make(name, **options), TARGET)


def test_text_vectoriser():
    texts = np.array(["The cat sat on the mat", "a dog, and another dog", "cat and dog"], object)
    check(
        make("feature_extraction.text.TfidfVectorizer", ngram_range=(1, 2), lowercase=False),
        x=texts,
        unseen=texts[::-1] + " again",
    )


@pytest.mark.parametrize("name", ["preprocessing.OneHotEncoder", "preprocessing.OrdinalEncoder"])
def test_encoders(name):
    words = np.array([["a", "x"], ["b", "y"], ["c", "x"]])
    check(make(name), x=words, unseen=words[::-1].astype(object))
