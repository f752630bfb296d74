"""`import onnxruntime` as Tenspeed, in processes of their own, where the real one is installed too."""

import os
import subprocess
import sys

import onnx
import pytest

import tenspeed
from support import call, parse

CHECK = """
import importlib.metadata, importlib.util, pickle, sys
import onnxruntime as ort
import tenspeed
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

assert ort.InferenceSession is tenspeed.InferenceSession
assert InvalidArgument is tenspeed.capi.onnxruntime_pybind11_state.InvalidArgument
assert importlib.metadata.version("onnxruntime") == ort.__version__ + "+tenspeed"
assert importlib.util.find_spec("onnxruntime.tools") is None
session = pickle.loads(pickle.dumps(ort.InferenceSession("model.onnx")))
assert "onnxruntime/" not in open("/proc/self/maps").read()
print(__name__, sys.argv[1:], ort.__version__, session.run(None, {"x": [1, 2]})[0].tolist())
"""
RELEASE = tenspeed.get_version_string()


@pytest.fixture
def python(tmp_path, build_folder):
    onnx.save(parse("(float[2] x) => (float[2] y) { y = Neg(x) }"), tmp_path / "model.onnx")
    (tmp_path / "check.py").write_text(CHECK)
    environment = os.environ | {"PYTHONPATH": str(build_folder / "python")}

    def run(*words):
        return subprocess.run([sys.executable, *words], cwd=tmp_path, env=environment, capture_output=True, text=True)

    return run


@pytest.mark.parametrize("program", [["check.py"], ["-m", "check"]])
def test_the_launcher_runs_a_program_as_python_would(python, program):
    result = python("-m", "tenspeed.alias", *program, "-h", "a b")
    assert (result.stdout, result.stderr) == (f"__main__ ['-h', 'a b'] {RELEASE} [-1.0, -2.0]\n", "")


def test_the_launcher_keeps_flags_and_the_status(python):
    assert python("-OO", "-m", "tenspeed.alias", "-c", "import sys; sys.exit(5 + sys.flags.optimize)").returncode == 7
    assert python("-m", "tenspeed.alias").stderr.startswith("usage:")


def test_one_call_reaches_children_and_submodules(python):
    result = python(
        "-c",
        """import subprocess, sys, tenspeed.alias
tenspeed.alias.install()
tenspeed.alias.install()
subprocess.run([sys.executable, "check.py"], check=True)
import onnxruntime.quantization.calibrate, tenspeed.quantization
assert onnxruntime.quantization is tenspeed.quantization
assert tenspeed.quantization.calibrate.__name__ == "tenspeed.quantization.calibrate"
from onnxruntime.transformers.io_binding_helper import TypeHelper""",
    )
    assert (result.stdout, result.stderr) == (f"__main__ [] {RELEASE} [-1.0, -2.0]\n", "")


def test_it_is_too_late_once_the_real_one_is_imported(python):
    result = python("-c", "import onnxruntime, tenspeed.alias; tenspeed.alias.install()")
    assert "must be installed before onnxruntime is imported" in result.stderr


def test_the_wheel_satisfies_a_pinned_dependency(python, tmp_path):
    assert "must be a version" in python("-m", "tenspeed.alias.wheel", "wheels", "--release", "../1").stderr
    wheel = python("-m", "tenspeed.alias.wheel", "wheels", "--release", "1.19.2").stdout.strip()
    assert (tmp_path / wheel).stat().st_size < 2000
    options = ["--no-index", "--no-deps", "--no-compile", "--find-links=wheels", "--target=site"]
    call(sys.executable, "-m", "pip", "install", *options, "onnxruntime==1.19.2", cwd=tmp_path)
    assert sorted(os.listdir(tmp_path / "site")) == ["onnxruntime-1.19.2+tenspeed.dist-info", "onnxruntime.py"]
    code = "import sys; sys.path.insert(0, 'site'); import onnxruntime; print(onnxruntime.InferenceSession.__module__)"
    assert python("-c", code).stdout == "tenspeed._session\n"
