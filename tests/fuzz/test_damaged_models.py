"""A repeatable slice of what `make fuzz` does to models, without its sanitizers."""

import re
import subprocess

import onnx
import pytest
from fuzz_seeds import Seeds, write_files


@pytest.fixture(scope="module")
def seed_files(tmp_path_factory):
    seeds = Seeds()
    seeds.add_node_tests()
    seeds.add_random_graphs(200)
    seeds.add_convolutions()
    return write_files(tmp_path_factory.mktemp("seeds"), seeds.models)


@pytest.mark.parametrize(("first", "count"), [(0, 5000), pytest.param(5000, 200_000, marks=pytest.mark.slow)])
def test_no_signal_and_no_hang(first, count, seed_files, build_folder, tmp_path):
    last = tmp_path / "last.onnx"
    command = [build_folder / "tests/fuzz/damage_models", str(first), str(count), last, *seed_files]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, f"{result.stderr}{last}:\n{onnx.printer.to_text(onnx.load(last))[:5000]}"
    refused, failed, ran = map(int, re.findall(r"\d+", result.stdout))
    assert refused + failed + ran == count
    # Damage that the reader always caught, or that never mattered, would test nothing.
    assert min(failed, ran) > count / 10
