"""The predictor for Ray Data, alone and on a local cluster."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest

import tenspeed
from support import assert_same, call, parse
from tenspeed.ray import Predictor

WEIGHTS = np.random.default_rng(0).standard_normal((64, 32), np.float32)
FEATURES = np.random.default_rng(1).standard_normal((1000, 64), np.float32)


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setenv("TENSPEED_CACHE_DIR", str(tmp_path / "cache"))
    onnx.save(parse("(float[n,64] x) => (float[n,32] y) { y = MatMul(x, w) }", w=WEIGHTS), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def test_a_batch_keeps_its_other_columns_and_even_the_first_session_shares_its_weights(model):
    predictor = Predictor(model, columns={"x": "features"})
    assert predictor.session.report()["cache"]["status"] == "hit"
    lists = np.empty(3, object)
    lists[:] = list(FEATURES[:3])
    for features in (FEATURES[:3], lists):
        rows = predictor({"id": np.arange(3), "features": features})
        assert list(rows) == ["id", "y"]
        assert_same([rows["id"], rows["y"]], [np.arange(3), FEATURES[:3] @ WEIGHTS])


def test_batches_and_models_that_do_not_fit_are_refused(model):
    options = tenspeed.SessionOptions()
    options.add_session_config_entry("tenspeed.cache_dir", "")
    with pytest.raises(ValueError, match=r"needs the columns \['x'\], got \['id'\]"):
        Predictor(model, options)({"id": np.arange(3)})
    with pytest.raises(ValueError, match="the rows of column 'x' must have one shape"):
        Predictor(model, options)({"x": np.array([FEATURES[0], FEATURES[1, :5]], object)})
    total = parse("(float[n,64] x) => (float[1,1] y) { y = ReduceSum(x) }").SerializeToString()
    with pytest.raises(ValueError, match=r"output 'y' must have the batch's 3 rows, got the shape \[1, 1\]"):
        Predictor(total, options)({"x": FEATURES[:3]})
    assert not (model.parent / "cache").exists()


@pytest.mark.slow
def test_no_row_is_lost_when_an_actor_is_killed(clients_python, model, tmp_path):
    np.save(tmp_path / "features.npy", FEATURES)
    # These keep Ray on the loopback interface. Without the file it asks the clouds' metadata services where it runs.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    settings = {"HOME": str(tmp_path), "RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    environment = os.environ | settings
    call(clients_python, Path(__file__).with_name("ray_job.py"), tmp_path, env=environment, timeout=900)
    rows = np.load(tmp_path / "rows.npz")
    order = np.argsort(rows["id"])
    assert_same([rows["id"][order], rows["y"][order]], [np.arange(1000), FEATURES @ WEIGHTS])
    assert rows["process"][order][500] != int((tmp_path / "killed").read_text())
    assert (set(rows["threads"]), set(rows["cache"])) == ({1}, {"hit"})
