"""ImageDecoder against Pillow, and the operators that use regular expressions."""

import io
import re
import struct

import numpy as np
import pytest
from one_node import assert_matches_ort, run
from PIL import Image

from tenspeed.capi.onnxruntime_pybind11_state import InvalidArgument, NotImplemented

PIXELS = np.uint8(np.indices((21, 34, 3)).transpose(1, 2, 3, 0) @ [3, 2, 50])


def encoded(kind, mode="RGB", **options):
    file = io.BytesIO()
    Image.fromarray(PIXELS).convert(mode).save(file, kind, **options)
    return file.getvalue()


def decode(file, **attributes):
    return run("ImageDecoder", np.frombuffer(file, np.uint8), **attributes)


@pytest.mark.parametrize(
    ("kind", "mode"), [("PNG", "RGBA"), ("PNG", "P"), ("PNG", "L"), ("BMP", "RGB"), ("PPM", "RGB"), ("PPM", "L")]
)
def test_lossless_images_decode_exactly(kind, mode):
    file = encoded(kind, mode)
    expected = Image.open(io.BytesIO(file)).convert("RGB")
    np.testing.assert_array_equal(decode(file), expected)
    np.testing.assert_array_equal(decode(file, pixel_format="BGR")[..., ::-1], expected)
    np.testing.assert_array_equal(decode(file, pixel_format="Grayscale")[..., 0], expected.convert("L"))


@pytest.mark.parametrize("options", [{}, {"subsampling": 0}, {"progressive": True}])
def test_jpeg_is_within_rounding_of_libjpeg(options):
    file = encoded("JPEG", **options)
    assert np.abs(np.int32(decode(file)) - Image.open(io.BytesIO(file))).max() <= 3


def test_damaged_images_are_empty():
    jpeg = encoded("JPEG")
    counts = jpeg.index(b"\xff\xc4") + 5
    too_many_codes = jpeg[:counts] + b"\xff" * 16 + jpeg[counts + 16 :]
    for file in (b"", b"no image", encoded("PNG")[:60], too_many_codes):
        assert decode(file).shape == (0, 0, 3)


def test_an_image_cannot_claim_any_size():
    file = bytearray(encoded("BMP"))
    struct.pack_into("<ii", file, 18, 20000, -20000)
    with pytest.raises(InvalidArgument, match="pixels"):
        decode(bytes(file))


@pytest.mark.parametrize(("kind", "name"), [("TIFF", "TIFF"), ("WEBP", "WebP"), ("JPEG2000", "JPEG 2000")])
def test_a_format_that_cannot_be_read_is_named(kind, name):
    with pytest.raises(NotImplemented, match=name):
        decode(encoded(kind))


TEXTS = np.array([["Hello,  wide wörld", "a bb, ccc"], ["", "ü"]], object)


@pytest.mark.parametrize("pattern", ["", ".", r"a|a b.*", r"(?i)hello.*", r"[^,]*"])
def test_full_match(pattern):
    expected = [[re.fullmatch(pattern, text) is not None for text in row] for row in TEXTS]
    assert run("RegexFullMatch", TEXTS, pattern=pattern).tolist() == expected


def test_a_pattern_never_backtracks():
    assert not run("RegexFullMatch", np.array(["a" * 10000], object), pattern="(a*)*b")[0]


@pytest.mark.parametrize("pattern", ["(", r"(a)\1", "(a{1000}){1000}"])
def test_bad_patterns_are_refused(pattern):
    with pytest.raises(InvalidArgument, match="RE2"):
        run("RegexFullMatch", TEXTS, pattern=pattern)


@pytest.mark.parametrize("mark", [0, 1])
@pytest.mark.parametrize(
    "attributes",
    [
        {"tokenexp": "[a-zA-Z0-9_]+", "mincharnum": 1},
        {"tokenexp": r"\pL+", "mincharnum": 2},
        {"separators": [" ", ","], "mincharnum": 1},
        {"separators": ["[ ,]+"], "mincharnum": 3},
        {"separators": [""], "mincharnum": 1},
    ],
)
def test_tokenizer(attributes, mark):
    assert_matches_ort("com.microsoft.Tokenizer", TEXTS, mark=mark, pad_value="#", **attributes)
