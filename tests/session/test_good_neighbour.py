"""What a session takes of the machine. Each scenario of neighbours.py runs in a process of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from bench.models import DEFAULT_FOLDER, NAMES, model_path

HERE = Path(__file__).parent


@pytest.fixture
def observe(build_folder):
    def observe(scenario, argument="", eight_cpus=False):
        paths = [build_folder / "python", HERE.parent, HERE.parents[1]]
        changes = {
            "PYTHONPATH": os.pathsep.join(map(str, paths)),
            "OPENBLAS_NUM_THREADS": "1",
            "TENSPEED_CACHE_DIR": "",
        }
        if eight_cpus:
            changes["LD_PRELOAD"] = str(build_folder / "tests" / "libeight_cpus.so")
        command = [sys.executable, HERE / "neighbours.py", scenario, argument]
        return json.loads(subprocess.run(command, env=os.environ | changes, stdout=subprocess.PIPE, check=True).stdout)

    return observe


def test_the_workers_of_an_idle_session_sleep_and_never_wake(observe):
    found = observe("idle", eight_cpus=True)
    if not found["states"]:
        pytest.skip("the quota is one CPU")
    assert set(found["states"]) == {"S"} and set(found["turns"]) == {0}


def test_the_pool_fits_the_affinity_mask(observe):
    assert observe("pool", "1") == {"threads": 1, "workers": 0}


def test_twenty_sessions_share_one_pool(observe):
    found = observe("pool", eight_cpus=True)
    assert found["workers"] == found["threads"] - 1 <= 7


def test_a_child_can_run_though_it_was_forked_during_runs(observe):
    assert observe("fork_while_running") == [0] * 20


def test_memory_is_flat_over_many_shapes_and_returns_on_close(observe):
    early, late, closed = observe("memory")
    assert early > 50, "the largest shape has a map of 61 MiB"
    assert late - early < 0.5 and closed < 0.5


def assert_same_bits(hashes):
    if len(hashes) == 1:
        pytest.skip("the quota is one CPU")
    assert len(set(hashes.values())) == 1, hashes


def test_the_thread_count_changes_no_bit(observe):
    assert_same_bits(observe("bits", eight_cpus=True))


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_the_thread_count_changes_no_bit_of_a_benchmark_model(observe, name):
    path = model_path(name, Path(os.environ.get("TENSPEED_MODELS", DEFAULT_FOLDER)))
    assert_same_bits(observe("bits", path, eight_cpus=True))
