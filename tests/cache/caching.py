"""Models and helpers for the tests of the cache."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from support import assert_same, parse, session

X = np.random.default_rng(1).standard_normal((3, 512)).astype(np.float32)


def weights(seed=0):
    """A mebibyte."""
    return np.random.default_rng(seed).standard_normal((512, 512)).astype(np.float32)


def layer(seed=0):
    return parse("(float[n,512] x) => (float[n,512] y) { p = MatMul(x, w)  y = Relu(p) }", w=weights(seed))


def answer(seed=0):
    return np.maximum(X @ weights(seed), 0)


def save_layer(path, seed=0):
    path.write_bytes(layer(seed).SerializeToString())
    return path


def let_files_age():
    """Until then, the cache does not take a file's times for its content."""
    time.sleep(0.06)


def load(model, folder, seed=0, config=None, **options):
    """Loads a layer, checks its answer, and returns what the report says of the cache."""
    opened = session(model, config={"tenspeed.cache_dir": str(folder), **(config or {})}, **options)
    assert_same(opened.run(None, {"x": X})[0], answer(seed))
    return opened.report()["cache"]


def entries(folder):
    return sorted(folder.glob("*.tenspeed-entry"))


def temporaries(folder):
    return sorted(folder.glob(".*.tmp"))


def start_loading(model, folder, before=""):
    """Does `load` in another process, which prints the status."""
    script = f"""
import sys
sys.path[:0] = {[str(Path(__file__).parent), str(Path(__file__).parents[1])]}
from caching import load
{before}
print(load({str(model)!r}, {str(folder)!r})["status"])
"""
    return subprocess.Popen(
        [sys.executable, "-B", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )
