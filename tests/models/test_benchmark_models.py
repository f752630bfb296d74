"""The seven benchmark models against ONNX Runtime. TENSPEED_MODELS names a folder that already holds them."""

import os
from pathlib import Path

import onnx
import pytest

from bench.models import DEFAULT_FOLDER, NAMES, make_feed, model_path
from support import LEVELS, Level, relative_l2, run_in_ort, session

pytestmark = pytest.mark.slow

TOLERANCE = 1e-4
ODD_SIZES = {"batch": 2, "seq": 37, "height": 352, "width": 224}


@pytest.fixture(scope="module", params=NAMES)
def path(request):
    return model_path(request.param, Path(os.environ.get("TENSPEED_MODELS", DEFAULT_FOLDER)))


@pytest.fixture(scope="module")
def cases(path):
    """Feeds at the usual and at odd sizes, each with ONNX Runtime's output."""
    opened = session(path, Level.ORT_DISABLE_ALL)
    return [(feed, run_in_ort(path, feed)) for feed in (make_feed(opened), make_feed(opened, **ODD_SIZES))]


@pytest.mark.parametrize("level", LEVELS, ids=lambda level: level.name)
def test_one_session_matches_ort_at_usual_and_odd_shapes(path, cases, level):
    opened = session(path, level)
    for feed, expected in [*cases, cases[0]]:
        (actual,) = opened.run(None, feed)
        assert actual.dtype == expected.dtype
        assert relative_l2(actual, expected) <= TOLERANCE


def test_saved_graph_is_standard_onnx_with_the_same_answer(path, cases, tmp_path):
    saved = tmp_path / "optimised.onnx"
    session(path, save_to=saved)
    onnx.checker.check_model(saved)
    for feed, expected in cases:
        assert relative_l2(run_in_ort(saved, feed), expected) <= TOLERANCE
        assert relative_l2(session(saved).run(None, feed)[0], expected) <= TOLERANCE
    saved.unlink()  # pytest would keep a gigabyte of these
