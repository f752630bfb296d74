import numpy as np
import pytest
from rewriting import cases, op, optimised, tensor, weights

line = tensor("n", 4, "w")
image = tensor("n", 4, "h", "w")


def batch_norm(value, variance=None):
    variance = np.abs(weights(4)) + 0.1 if variance is None else variance
    return op.BatchNormalization(value, weights(5)[:4], weights(6)[:4], weights(7)[:4], variance, epsilon=0.25)


@pytest.mark.parametrize("value", [tensor("n", 4), line, image])
def test_batch_norm_runs_in_one_loop_with_its_activation(value):
    assert optimised(op.Relu(batch_norm(value))) == ["Elementwise"]


@pytest.mark.parametrize(
    "case",
    **cases(
        variance_is_computed=batch_norm(image, op.Abs(tensor(4))),
        channels_are_unknown=batch_norm(tensor("n", "c", "w")),
    ),
)
def test_batch_norm_stays(case):
    assert "BatchNormalization" in optimised(case, sizes={"c": 4})


def transposed(value, *kernel, bias=True, **attributes):
    return op.ConvTranspose(value, weights(4, 3, *kernel), *[weights(3)] * bias, **attributes)


@pytest.mark.parametrize("sizes", [{}, {"n": 1, "w": 2}])
@pytest.mark.parametrize(
    "case",
    **cases(
        vocoder=transposed(line, 16, strides=[8], pads=[4, 4]),
        uneven_pads=transposed(line, 9, strides=[3], pads=[4, 6]),
        no_overlap=transposed(image, 2, 2, strides=[2, 2], bias=False),
        unequal_axes=transposed(image, 4, 6, strides=[2, 3], pads=[1, 0, 2, 4], output_padding=[1, 2]),
        no_stride=transposed(image, 3, 2, auto_pad="VALID"),
        volume=transposed(tensor("n", 4, "d", "h", "w"), 2, 4, 3, strides=[2, 2, 1], pads=[0, 1, 1, 1, 0, 0]),
    ),
)
def test_conv_transpose_becomes_a_conv(case, sizes):
    left = optimised(case, sizes=sizes)
    assert "Conv" in left and "ConvTranspose" not in left


@pytest.mark.parametrize(
    "case",
    **cases(
        unequal_phases=transposed(line, 3, strides=[2]),
        dilated=transposed(line, 2, strides=[2], dilations=[2]),
        grouped=transposed(line, 2, strides=[2], group=2, bias=False),
        same_padded=transposed(line, 4, strides=[2], auto_pad="SAME_UPPER"),
        longer_output=transposed(line, 2, strides=[2], output_padding=[1]),
        pads_beyond_the_kernel=transposed(line, 2, strides=[2], pads=[2, 0]),
        given_size=transposed(tensor("n", 4, 3), 4, strides=[2], output_shape=[6]),
    ),
)
def test_conv_transpose_stays(case):
    assert optimised(case) == ["ConvTranspose"]
