"""Seeds make these repeatable, and the bounds are over five standard errors wide."""

import numpy as np
import pytest
from one_node import model_and_feed, normal, run

from support import assert_same, session

COUNT = 40000


def test_uniform():
    y = run("RandomUniform", shape=[COUNT], low=2.0, high=4.0, seed=1.0)
    assert y.dtype == np.float32 and y.min() >= 2 and y.max() <= 4
    np.testing.assert_allclose(np.quantile(y, [0.25, 0.5, 0.75]), [2.5, 3, 3.5], atol=0.03)


def test_normal():
    y = run("RandomNormalLike", np.zeros(COUNT, np.int8), dtype=10, mean=1.0, scale=2.0, seed=1.0)
    assert y.dtype == np.float16
    np.testing.assert_allclose(np.quantile(y.astype(np.float64), [0.1587, 0.5, 0.8413]), [-1, 1, 3], atol=0.08)


def test_bernoulli():
    y = run("Bernoulli", np.tile(np.float32([0, 0.3, 1]), (COUNT, 1)), dtype=9, seed=1.0)
    assert y.mean(0).tolist() == [0, pytest.approx(0.3, abs=0.015), 1]


def test_multinomial():
    y = run("Multinomial", np.float32([[500, -np.inf, 500 + np.log(3)]]), sample_size=COUNT, seed=1.0)
    assert y.dtype == np.int32
    assert (np.bincount(y[0]) / COUNT).tolist() == [pytest.approx(0.25, abs=0.015), 0, pytest.approx(0.75, abs=0.015)]


def test_without_a_seed_every_run_differs():
    loaded = session(model_and_feed("RandomNormal", [], shape=[8])[0])
    assert not np.array_equal(loaded.run(None, {}), loaded.run(None, {}))


def test_the_dropout_mask_had_the_input_type_before_opset_10():
    assert_same(run("Dropout", normal(3), opset=7, outputs=2, ratio=0.5), [normal(3), np.ones(3, np.float32)])
