import numpy as np
import pytest
from one_node import normal, run

from support import assert_same
from tenspeed.capi.onnxruntime_pybind11_state import InvalidArgument


def as_pairs(z):
    return np.stack([z.real, z.imag], axis=-1)


@pytest.mark.parametrize("length", [1, 2, 7, 16, 20, 1009])
def test_dft_cuts_or_pads_to_any_length(length):
    x = normal(2, 11, 3, 2, dtype=np.float64)
    z = x[..., 0] + 1j * x[..., 1]
    inputs = [x, np.int64(length), np.int64(1)]
    assert_same(run("DFT", *inputs), as_pairs(np.fft.fft(z, length, 1)))
    assert_same(run("DFT", *inputs, inverse=1), as_pairs(np.fft.ifft(z, length, 1)))
    assert_same(run("DFT", *inputs, inverse=1, onesided=1), np.fft.irfft(z, length, 1)[..., None])


def test_stft_takes_a_real_signal_of_rank_2():
    signal, window = normal(2, 53), np.hanning(20).astype(np.float32)
    frames = np.lib.stride_tricks.sliding_window_view(signal, 20, axis=1)[:, ::5]
    expected = as_pairs(np.fft.rfft(frames * window)).astype(np.float32)
    assert_same(run("STFT", signal, np.int64(5), window, np.int64(20)), expected)


@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        ("DFT", [normal(1, 4, 3)], "last axis must be 1"),
        ("DFT", [normal(1, 4, 1), np.int64(0)], "dft_length must be 1 or more"),
        ("STFT", [normal(1, 8, 1), np.int64(0)], "frame_step must be 1 or more"),
        ("STFT", [normal(1, 8, 1), np.int64(1), normal(9)], "frame length must be between"),
        ("HannWindow", [np.int64(-1)], "size must be 0 or more"),
        ("MelWeightMatrix", [np.int64(8), np.int64(16), np.int64(8000), np.float32(0), np.float32(9e3)], "outside"),
    ],
)
def test_bad_signals_are_refused(op, inputs, message):
    with pytest.raises(InvalidArgument, match=message):
        run(op, *inputs)


@pytest.mark.parametrize("length", [15, 16, 20])
def test_real_bins_have_the_phase_that_numpy_gives(length):
    x = normal(40, length, 1)
    real_bins = [0] if length % 2 else [0, length // 2]
    expected = np.angle(np.fft.rfft(x[..., 0].astype(np.float64)).real[:, real_bins])
    for y in (run("STFT", x, np.int64(1), None, np.int64(length))[:, 0], run("DFT", x)):
        np.testing.assert_allclose(np.arctan2(y[:, real_bins, 1], y[:, real_bins, 0]), expected, atol=1e-6)
