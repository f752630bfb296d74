"""Tenspeed as a user installs it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from support import parse

ROOT = Path(__file__).parents[2]


def call(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def model(tmp_path):
    scores = parse("(float[n,2] x) => (float[n,3] y) { y = MatMul(x, w) }", w=np.float32([[1, 2, 0], [0, 1, 1]]))
    (tmp_path / "model.onnx").write_bytes(scores.SerializeToString())
    return tmp_path / "model.onnx"


def test_the_cpp_example_builds_against_the_installed_package(build_folder, model, tmp_path):
    call("cmake", "--install", build_folder, "--prefix", tmp_path / "staged")
    prefix = (tmp_path / "staged").rename(tmp_path / "moved")
    call("cmake", "-S", ROOT / "examples/cpp", "-B", tmp_path / "example", "-G", "Ninja", f"-Dtenspeed_ROOT={prefix}")
    call("cmake", "--build", tmp_path / "example")

    example = tmp_path / "example/classify"
    assert call(example, model, "3", "4") == "class 1, score 10\n"
    refused = subprocess.run([example, model, "3"], capture_output=True, text=True)
    assert refused.returncode == 1
    assert "[n,2]" in refused.stderr
    assert json.loads(call(prefix / "bin/tenspeed", "info", model))["nodes"] == 1


@pytest.mark.slow
def test_pip_installs_the_module_and_the_command_from_git(model, tmp_path):
    """Builds the last commit, so it also finds a file that was never added."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    programs = tmp_path / "venv/bin"
    call(sys.executable, "-m", "venv", tmp_path / "venv")
    call(programs / "pip", "install", f"git+{ROOT.as_uri()}", env=environment)

    code = "import tenspeed; print(tenspeed.InferenceSession('model.onnx').run(None, {'x': [[3, 4]]})[0].tolist())"
    assert call(programs / "python", "-c", code, cwd=tmp_path, env=environment) == "[[3.0, 10.0, 4.0]]\n"
    outputs = json.loads(call(programs / "tenspeed", "run", model, "--input", "x=[[3, 4]]"))["outputs"]
    assert outputs["y"]["data"] == [[3, 10, 4]]
