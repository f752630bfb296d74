"""Exports of LightGBM and XGBoost, against the frameworks themselves."""

import numpy as np
import pytest

from support import assert_same, run_at_every_level

pytestmark = pytest.mark.slow

RANDOM = np.random.default_rng(0)
ROWS = RANDOM.standard_normal((1000, 5)).astype(np.float32)
ROWS[:, 4] = RANDOM.integers(0, 8, 1000)
TARGET = (ROWS[:, 0] + ROWS[:, 1] * ROWS[:, 2] + 2 * np.isin(ROWS[:, 4], [1, 4, 6]))[:600]
ROWS[:, :4][RANDOM.random((1000, 4)) < 0.1] = np.nan
X, UNSEEN = ROWS[:600], ROWS[600:]


def export(framework, kind, y):
    import onnxmltools
    from onnxmltools.convert.common.data_types import FloatTensorType

    inputs = [("X", FloatTensorType([None, 5]))]
    if framework == "lightgbm":
        import lightgbm

        estimator = getattr(lightgbm, f"LGBM{kind}")(n_estimators=12, min_data_per_group=5, n_jobs=1, verbose=-1)
        model = onnxmltools.convert_lightgbm(estimator.fit(X, y, categorical_feature=[4]), initial_types=inputs)
        assert b"BRANCH_EQ" in model.SerializeToString()
        return estimator, model
    import xgboost

    estimator = getattr(xgboost, f"XGB{kind}")(n_estimators=12, n_jobs=1).fit(X, y)
    return estimator, onnxmltools.convert_xgboost(estimator, initial_types=inputs)


@pytest.mark.parametrize("framework", ["lightgbm", "xgboost"])
def test_regressors(framework):
    estimator, model = export(framework, "Regressor", TARGET)
    assert_same(run_at_every_level(model, X=UNSEEN)[:, 0], np.float32(estimator.predict(UNSEEN)))


@pytest.mark.parametrize("framework", ["lightgbm", "xgboost"])
@pytest.mark.parametrize("classes", [2, 3])
def test_classifiers(framework, classes):
    y = np.digitize(TARGET, [0.3, 1.5][: classes - 1])
    estimator, model = export(framework, "Classifier", np.array(["c", "a", "b"])[y] if framework == "lightgbm" else y)
    labels, probabilities = run_at_every_level(model, X=UNSEEN)
    if framework == "lightgbm":
        probabilities = np.float32([[row[label] for label in estimator.classes_] for row in probabilities])
    assert labels.tolist() == estimator.predict(UNSEEN).tolist()
    assert_same(probabilities, np.float32(estimator.predict_proba(UNSEEN)))
