import io
import pickle
import random
import re
import zipfile

import pytest
from onnx_files import X, assert_refused, load, with_functions

from support import parse
from tenspeed.capi import onnxruntime_pybind11_state as errors

MODEL = parse("(float[3] x) => (float[3] y) { t = Add(x, w)  y = Elu<alpha = 0.5>(t) }", w=X)


def zip_archive():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo("archive/data.pkl"), b"weights")
    return buffer.getvalue()


FOREIGN_FILES = {
    "an empty file": b"",
    "a Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n",
    "an HTML page": b"\n<!DOCTYPE html>\n<html></html>",
    "a zip archive or a PyTorch checkpoint": zip_archive(),
    "a pickle": pickle.dumps({"weight": [1.0]}, protocol=2),
    "JSON text": b'{"error": "not found"}',
    "bytes that are not protobuf": b"\xff" * 64,
}


@pytest.mark.parametrize("description", FOREIGN_FILES)
def test_other_kinds_of_file_are_named(description, tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(FOREIGN_FILES[description])
    message = f"expected an ONNX model, got {description}"
    assert_refused(str(path), errors.InvalidProtobuf, f"{re.escape(str(path))}: {message}")
    assert_refused(FOREIGN_FILES[description], errors.InvalidProtobuf, f"model bytes: {message}")


def test_a_path_that_is_no_file(tmp_path):
    assert_refused(str(tmp_path / "missing.onnx"), errors.NoSuchFile, r"missing\.onnx: no such file")
    assert_refused(str(tmp_path), errors.NoSuchFile, "expected a file, got a folder")


def test_no_graph():
    assert_refused(b"\x08\x08", errors.InvalidProtobuf, "got no graph")


def test_every_prefix_is_cut_off():
    whole = MODEL.SerializeToString()
    for length in range(1, len(whole)):
        assert_refused(whole[:length], errors.InvalidProtobuf, "cut off")


def test_damaged_bytes_load_or_raise():
    whole = with_functions(
        "(bool c, float[3] x) => (float[3] y) <float[3] w = {1, 2, 3}> { t = Add(x, w)  y = f.F<k = 0.5>(c, t) }",
        """F<k> (c, a) => (b) {
            b = If<then_branch = g () => (float[3] t) { t = Elu<alpha: float = @k>(a) },
                   else_branch = g () => (float[3] t) { t = Constant<value_floats = [1.0, 2.0, 3.0]>() }>(c)
        }""",
    ).SerializeToString()
    generator = random.Random(0)
    refusals = 0
    for _ in range(3000):
        damaged = bytearray(whole)
        damaged[generator.randrange(len(whole))] = generator.randrange(256)
        try:
            load(bytes(damaged))
        except (errors.InvalidProtobuf, errors.InvalidGraph, errors.InvalidArgument, errors.NotImplemented) as error:
            assert str(error).startswith("model bytes: ")
            refusals += 1
    assert 0 < refusals < 3000
