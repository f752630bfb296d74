"""Tenspeed as a user installs it."""

import json
import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from support import ROOT, assert_same, call, parse, run_in_ort


@pytest.fixture
def model(tmp_path):
    scores = parse("(float[n,2] x) => (float[n,3] y) { y = MatMul(x, w) }", w=np.float32([[1, 2, 0], [0, 1, 1]]))
    (tmp_path / "model.onnx").write_bytes(scores.SerializeToString())
    return tmp_path / "model.onnx"


@pytest.fixture(scope="module")
def prefix(build_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    call("cmake", "--install", build_folder, "--prefix", folder / "staged")
    return (folder / "staged").rename(folder / "moved")


def build_example(name, prefix, folder):
    call("cmake", "-S", ROOT / "examples" / name, "-B", folder, "-G", "Ninja", f"-Dtenspeed_ROOT={prefix}")
    call("cmake", "--build", folder)


def test_the_cpp_example_builds_against_the_installed_package(prefix, model, tmp_path):
    build_example("cpp", prefix, tmp_path / "example")
    example = tmp_path / "example/classify"
    assert call(example, model, "3", "4") == "class 1, score 10\n"
    refused = subprocess.run([example, model, "3"], capture_output=True, text=True)
    assert refused.returncode == 1
    assert "[n,2]" in refused.stderr
    assert json.loads(call(prefix / "bin/tenspeed", "info", model))["nodes"] == 1


def test_the_c_example_builds_against_the_installed_package(prefix, model, tmp_path):
    build_example("c", prefix, tmp_path / "example")
    assert call(tmp_path / "example/score", model, "3", "4") == "3\n10\n4\n"
    assert not list(prefix.glob("lib*/libonnxruntime*"))


@pytest.mark.parametrize(
    ("package", "command", "answer"),
    [
        ("tenspeed", ["c++", "-std=c++20", "examples/cpp/classify.cpp"], "class 1, score 10\n"),
        ("tenspeed-onnxruntime", ["cc", "examples/c/score.c"], "3\n10\n4\n"),
    ],
)
def test_pkg_config(package, command, answer, prefix, model, tmp_path):
    environment = os.environ | {"PKG_CONFIG_PATH": str(next(prefix.glob("**/pkgconfig")))}
    flags = call("pkg-config", "--cflags", "--libs", package, env=environment).split()
    libraries = call("pkg-config", "--variable=libdir", package, env=environment).strip()
    call(*command, *flags, f"-Wl,-rpath,{libraries}", "-o", tmp_path / "program", cwd=ROOT)
    assert call(tmp_path / "program", model, "3", "4") == answer


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    call(ROOT / "scripts/make-wheels", sys.executable, folder)
    return folder


@pytest.mark.slow
def test_the_wheel_is_small_and_needs_only_the_runtimes(dist, tmp_path):
    [wheel] = dist.glob("tenspeed-*manylinux*.whl")
    assert wheel.stat().st_size < 10_000_000
    assert ("-abi3-" in wheel.name) == (sys.version_info >= (3, 12))
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path)
    binaries = [path for path in tmp_path.rglob("*") if path.is_file() and path.read_bytes().startswith(b"\x7fELF")]
    lines = [line for binary in binaries for line in call("readelf", "--dynamic", binary).splitlines()]
    needed = {line.split("[")[1].rstrip("]") for line in lines if "(NEEDED)" in line} - {path.name for path in binaries}
    assert {name.split(".")[0] for name in needed if not name.startswith("ld-")} == {
        *("libc", "libm", "libgcc_s", "libstdc++")
    }


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_pip_installs_into_an_empty_environment(source, dist, tmp_path):
    """From git it builds the last commit, so it also finds a file that was never added."""
    from huggingface_hub import hf_hub_download

    [wheel], [sdist], [stand_in] = (dist.glob(pattern) for pattern in ("tenspeed*.whl", "*.tar.gz", "onnxruntime*"))
    target = {"wheel": wheel, "sdist": sdist, "git": f"git+{ROOT.as_uri()}"}[source]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    # As in scripts/make-wheels, to save compiling.
    environment.update(TMPDIR=tmp_path, CCACHE_BASEDIR=tmp_path, CCACHE_NOHASHDIR="1", SKBUILD_BUILD_DIR="build/wheel")
    environment.update(CXX=os.environ.get("CXX", "c++"), PIP_COMPILE="0")
    programs = tmp_path / "venv/bin"
    call(sys.executable, "-m", "venv", tmp_path / "venv")
    call(programs / "pip", "install", "--no-cache-dir", target, stand_in, env=environment)

    def python(code, *words):
        command = [programs / "python", "-W", "error", "-c", code, *words]
        result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert (result.returncode, result.stdout, result.stderr) == (0, "", "")

    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    ids = np.int64([[101, 2023, 2003, 2019, 2742, 6251, 102]])
    feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    np.savez(tmp_path / "feed.npz", **feed)
    expected = run_in_ort(path, feed)
    for module in ("tenspeed", "onnxruntime"):
        run = f"{module}.InferenceSession(sys.argv[1]).run(None, dict(numpy.load('feed.npz')))[0]"
        python(f"import numpy, sys, {module}; numpy.save('{module}.npy', {run})", path)
        assert_same(np.load(tmp_path / f"{module}.npy"), expected)
    assert next(tmp_path.glob("venv/lib/*/site-packages/tenspeed/alias/site/onnxruntime.egg-info")).is_file()
    inputs = json.dumps({name: value.tolist() for name, value in feed.items()})
    [output] = json.loads(call(programs / "tenspeed", "run", path, "--inputs", inputs))["outputs"].values()
    assert_same(np.float32(output["data"]), expected)
