import numpy as np
import onnx
import pytest
from onnx import TensorProto
from onnx_files import X, assert_gives, assert_refused, returning, run, save

from support import assert_same, parse, run_in_ort
from tenspeed.capi import onnxruntime_pybind11_state as errors

WEIGHTS = np.arange(3000, dtype=np.float32)


def external(dims=WEIGHTS.shape, **entries):
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=dims, data_location=TensorProto.EXTERNAL)
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def write(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents)
    return str(path)


def write_model(path, **entries):
    return write(path, returning(external(**entries)).SerializeToString())


@pytest.mark.parametrize("one_file", [True, False])
def test_as_the_onnx_package_writes_it(one_file, tmp_path):
    big = WEIGHTS.reshape(-1, 3)
    model = parse("(float[3] x) => (float[1000,3] y) { t = Mul(x, small)  y = Add(t, big) }", small=X, big=big)
    path = str(tmp_path / "model.onnx")
    onnx.save(model, path, save_as_external_data=True, all_tensors_to_one_file=one_file, size_threshold=0)
    assert_gives(path, X * X + big, tmp_path, x=X)


def test_misaligned_in_a_subfolder_without_a_length(tmp_path):
    write(tmp_path / "sub/w..bin", b"abc" + WEIGHTS.tobytes() + b"more")
    assert_same(run(write_model(tmp_path / "model.onnx", location="./sub/w..bin", offset=3)), WEIGHTS)


def test_a_path_without_a_folder(tmp_path, monkeypatch):
    write(tmp_path / "w.bin", WEIGHTS.tobytes())
    write_model(tmp_path / "model.onnx", location="w.bin")
    monkeypatch.chdir(tmp_path)
    assert_same(run("model.onnx"), WEIGHTS)


@pytest.mark.parametrize("blobs", [("repo/blobs/1", "repo/blobs/2"), ("blobs/aa/1", "blobs/bb/2")])
def test_hugging_face_cache(blobs, tmp_path):
    snapshot = tmp_path / "repo/snapshots/main/onnx"
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to(write_model(tmp_path / blobs[0], location="model.onnx_data"))
    (snapshot / "model.onnx_data").symlink_to(write(tmp_path / blobs[1], WEIGHTS.tobytes()))
    assert_same(run(str(snapshot / "model.onnx")), WEIGHTS)


@pytest.mark.parametrize("location", ["../outside", "sub/../../outside", "{folder}/outside", "link", ""])
def test_nothing_outside_the_folder_is_read(location, tmp_path):
    outside = write(tmp_path / "outside", WEIGHTS.tobytes())
    model = write_model(tmp_path / "out/model.onnx", location=location.format(folder=tmp_path))
    (tmp_path / "out/sub").mkdir()
    (tmp_path / "out/link").symlink_to(outside)
    assert_refused(model, errors.InvalidGraph, "inside the model's folder")


@pytest.mark.parametrize(
    ("entries", "pattern"),
    [
        ({"offset": 4}, "too short: expected 12000 bytes at offset 4, got a file of 12000 bytes"),
        ({"offset": 2**64 - 1}, "too short"),
        ({"offset": -4}, "must be a count of bytes, got '-4'"),
        ({"length": "12000 "}, "must be a count of bytes"),
        ({"length": 8}, "need 12000 bytes, but its external data has the length 8"),
    ],
)
def test_bad_ranges(entries, pattern, tmp_path):
    write(tmp_path / "w.bin", WEIGHTS.tobytes())
    assert_refused(write_model(tmp_path / "model.onnx", location="w.bin", **entries), errors.InvalidGraph, pattern)


def test_missing_data(tmp_path):
    model = write_model(tmp_path / "model.onnx", location="w.bin")
    assert_refused(model, errors.NoSuchFile, r"initializer 'w': .*w\.bin: no such file")
    write(tmp_path / "w.bin", b"version https://git-lfs.github.com/spec/v1\n")
    assert_refused(model, errors.InvalidGraph, "got a Git LFS pointer")


def test_bytes_have_no_folder():
    assert_refused(returning(external(location="w.bin")), errors.InvalidArgument, "load the model from its path")


@pytest.mark.slow
def test_over_two_gigabytes(tmp_path):
    rows, offset = 200_000, 5 << 30
    with open(tmp_path / "w.bin", "wb") as file:
        file.seek(offset + (rows - 1) * WEIGHTS.nbytes)
        file.write(WEIGHTS.tobytes())
    model = parse("(int64[2] i) => (float[2,3000] y) { y = Gather(w, i) }")
    model.graph.initializer.append(external([rows, WEIGHTS.size], location="w.bin", offset=offset))
    path = write(tmp_path / "model.onnx", model.SerializeToString())
    indices, expected = np.array([rows - 1, 0]), np.stack([WEIGHTS, 0 * WEIGHTS])
    assert_same(run(path, i=indices), expected)

    saved = save(path, tmp_path)
    assert (tmp_path / "saved.onnx.data").stat().st_size == rows * WEIGHTS.nbytes
    assert_same(run_in_ort(saved, i=indices), expected)
    (tmp_path / "saved.onnx.data").unlink()
