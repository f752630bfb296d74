"""The com.microsoft operators of 4-bit language models, and the group norms of diffusion models."""

import ml_dtypes
import numpy as np
import pytest
from one_node import assert_matches_ort, model_and_feed, normal, run

from support import assert_same, parse, run_at_every_level, run_in_ort
from tenspeed.capi.onnxruntime_pybind11_state import InvalidArgument

GQA = "com.microsoft.GroupQueryAttention"
ANGLES = np.outer(np.arange(12), 100.0 ** -np.linspace(0, 1, 8, endpoint=False)).astype(np.float32)
COS, SIN = np.cos(ANGLES), np.sin(ANGLES)


def random_bytes(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape, dtype=np.uint8)


@pytest.mark.parametrize(
    ("bits", "zeros"), [(2, "none"), (4, "none"), (4, "packed"), (4, "float"), (8, "none"), (8, "packed")]
)
@pytest.mark.parametrize("block", [16, 32, 64, 128, 256])
def test_matmul_n_bits(bits, zeros, block):
    depth, blocks = 600, -(-600 // block)
    points = {"none": None, "packed": random_bytes(19, -(-blocks * bits // 8)), "float": normal(19, blocks) + 8}[zeros]
    inputs = [normal(2, 3, depth), random_bytes(19, blocks, block * bits // 8), normal(19, blocks), points, None]
    assert_matches_ort("com.microsoft.MatMulNBits", *inputs, normal(19), K=depth, N=19, bits=bits, block_size=block)


def test_matmul_n_bits_in_float16_and_with_reordered_groups():
    x, weights, scales = normal(3, 32), random_bytes(4, 2, 8), normal(8)
    sizes = {"K": 32, "N": 4, "bits": 4, "block_size": 16}
    assert_matches_ort("com.microsoft.MatMulNBits", np.float16(x), weights, np.float16(scales), **sizes)
    assert_matches_ort("com.microsoft.MatMulNBits", x, weights, scales, None, np.int32([1, 0] * 16), **sizes)


def test_matmul_n_bits_subtracts_float_zero_points_from_bytes():
    x, weights, scales, zeros = normal(3, 32), random_bytes(4, 2, 16), normal(4, 2), normal(4, 2) + 100
    matrix = ((weights - zeros[..., None]) * scales[..., None]).reshape(4, 32)
    assert_same(
        run("com.microsoft.MatMulNBits", x, weights, scales, zeros, K=32, N=4, bits=8, block_size=16), x @ matrix.T
    )


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("with_zeros", [False, True])
def test_gather_from_packed_bytes(bits, with_zeros):
    zeros = random_bytes(5, -(-3 * bits // 8)) if with_zeros else None
    inputs = [random_bytes(5, 6 * bits), np.int64([[4, 0, 9], [-2, 1, -6]]), normal(5, 3), zeros]
    assert_matches_ort("com.microsoft.GatherBlockQuantized", *inputs, bits=bits, block_size=16)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.float8_e4m3fn])
@pytest.mark.parametrize(("gather_axis", "quantize_axis"), [(0, 2), (1, 1), (2, 0)])
def test_gather_from_small_types(dtype, gather_axis, quantize_axis):
    shape = [3, 20, 33]
    blocks = [-(-size // 16) if axis == quantize_axis else size for axis, size in enumerate(shape)]
    weights = {"data": (random_bytes(*shape) % 16).astype(dtype), "scales": normal(*blocks)}
    if "int" in np.dtype(dtype).name:
        weights["zeros"] = (random_bytes(*blocks) % 16).astype(dtype)
    model = parse(
        f"""(int32[2] i) => (float[?,?,?] y) {{
          y = com.microsoft.GatherBlockQuantized
                <block_size=16, gather_axis={gather_axis}, quantize_axis={quantize_axis}>
                (data, i, {", ".join(list(weights)[1:])})
        }}""",
        **weights,
    )
    indices = np.int32([2, -3])
    assert_same(run_at_every_level(model, i=indices), run_in_ort(model, i=indices))


def attention_inputs(batch, tokens, past, packed=False):
    qkv = normal(batch, tokens, 128)
    parts = [qkv, None, None] if packed else [np.ascontiguousarray(part) for part in np.split(qkv, [64, 96], axis=2)]
    lengths = [np.full(batch, past + tokens - 1, np.int32), np.int32(past + tokens)]
    return [*parts, *normal(2, batch, 2, past, 16), *lengths]


@pytest.mark.parametrize(("batch", "tokens", "past"), [(2, 5, 0), (2, 1, 6), (1, 3, 4)])
@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"do_rotary": 1, "local_window_size": 3},
        {"do_rotary": 1, "rotary_interleaved": 1, "softcap": 1.5, "scale": 0.4},
        {"smooth_softmax": 1},
        {"causal": 0},
    ],
)
def test_group_query_attention(batch, tokens, past, packed, attributes):
    inputs = attention_inputs(batch, tokens, past, packed) + ([COS, SIN] if "do_rotary" in attributes else [])
    assert_matches_ort(GQA, *inputs, num_heads=4, kv_num_heads=2, outputs=3, **attributes)


@pytest.mark.parametrize(("tokens", "past"), [(3, 0), (3, 4)])
def test_group_query_attention_with_positions_bias_and_sinks(tokens, past):
    extras = [COS, SIN, np.int64([[5, 6, 7]]), normal(1, 4, tokens, past + tokens), normal(4)]
    inputs = attention_inputs(1, tokens, past) + extras
    assert_matches_ort(GQA, *inputs, num_heads=4, kv_num_heads=2, do_rotary=1, softcap=2.0, outputs=3)


def test_samples_of_different_lengths_in_a_roomy_cache():
    inputs = [*attention_inputs(2, 1, 9)[:5], np.int32([2, 5]), np.int32(6), COS, SIN]
    model, feed = model_and_feed(GQA, inputs, outputs=3, num_heads=4, kv_num_heads=2, do_rotary=1)
    actual, expected = run_at_every_level(model, feed), run_in_ort(model, feed)
    assert_same(actual[0], expected[0])
    for ours, theirs in zip(actual[1:], expected[1:], strict=True):
        assert ours.shape == theirs.shape
        assert_same([ours[0, :, :3], ours[1, :, :6]], [theirs[0, :, :3], theirs[1, :, :6]])


def test_a_decoder_layer_reads_a_prompt_and_then_decodes():
    model = parse(
        """(float[b,s,64] x, int64[b,t] mask, float[b,2,p,16] k, float[b,2,p,16] v)
           => (float[b,s,64] y, float[b,2,t,16] k2, float[b,2,t,16] v2) {
          count = ReduceSum(mask, ones)  wide_last = Sub(count, ones)  last = Cast<to=6>(wide_last)
          shape = Shape(mask)  wide_total = Gather(shape, one)  total = Cast<to=6>(wide_total)
          qkv = com.microsoft.MatMulNBits<K=64, N=128, bits=4, block_size=32>(x, w, scales)
          y, k2, v2 = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2, do_rotary=1>
                        (qkv, "", "", k, v, last, total, cos, sin)
        }""",
        ones=np.int64([1]),
        one=np.int64(1),
        w=random_bytes(128, 2, 16),
        scales=normal(256) / 30,
        cos=COS,
        sin=SIN,
    )
    keys = values = np.zeros((2, 2, 0, 16), np.float32)
    for tokens in (4, 1, 1):
        mask = np.ones((2, keys.shape[2] + tokens), np.int64)
        feed = {"x": normal(2, tokens, 64), "mask": mask, "k": keys, "v": values}
        _, keys, values = outputs = run_at_every_level(model, feed)
        assert_same(outputs, run_in_ort(model, feed))


@pytest.mark.parametrize("positions", [np.int64([4]), np.int64([[3, 0, 7], [1, 1, 11]])])
@pytest.mark.parametrize(
    ("shape", "attributes"),
    [
        ((2, 3, 32), {}),
        ((2, 4, 3, 16), {"interleaved": 1}),
        ((2, 3, 48), {"num_heads": 2, "rotary_embedding_dim": 16}),
    ],
)
def test_rotary_embedding(positions, shape, attributes):
    assert_matches_ort("com.microsoft.RotaryEmbedding", normal(*shape), positions, COS, SIN, **attributes)


def group_norm(x, gamma, beta):
    """In two groups, with the channels last. ONNX Runtime has these operators only for GPUs."""
    groups = x.reshape(len(x), -1, 2, len(gamma) // 2)
    groups = (groups - groups.mean((1, 3), keepdims=True)) / np.sqrt(groups.var((1, 3), keepdims=True) + 1e-5)
    return groups.reshape(x.shape) * gamma + beta


def test_group_norm_in_both_layouts():
    x, (gamma, beta) = normal(2, 3, 4, 6), normal(2, 6)
    expected = group_norm(x, gamma, beta)
    assert_same(run("com.microsoft.GroupNorm", x, gamma, beta, groups=2, activation=0), expected)
    y = run("com.microsoft.GroupNorm", x.transpose(0, 3, 1, 2), gamma, beta, groups=2, activation=1, channels_last=0)
    assert_same(y.transpose(0, 2, 3, 1), expected / (1 + np.exp(-expected)))


@pytest.mark.parametrize("skip", [normal(2, 3, 4, 6) ** 2, normal(2, 1, 1, 6), normal(2, 6)])
def test_skip_group_norm(skip):
    x, (gamma, beta, bias) = normal(2, 3, 4, 6), normal(3, 6)
    total = x + (skip if skip.ndim == 4 else skip[:, None, None]) + bias
    outputs = run("com.microsoft.SkipGroupNorm", x, gamma, beta, skip, bias, groups=2, activation=0, outputs=2)
    assert_same(outputs, [group_norm(total, gamma, beta), total])


HEADS = {"num_heads": 4, "kv_num_heads": 2}
SIZES = {"K": 32, "N": 4, "block_size": 16}


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("MatMulNBits", [normal(32), random_bytes(4, 1, 8), normal(8)], SIZES, "B must have 64 elements"),
        ("MatMulNBits", [normal(32), random_bytes(64), normal(8), None, np.int32([2] * 32)], SIZES, "g_idx must be"),
        ("GatherBlockQuantized", [random_bytes(2, 16), [0], normal(2, 1)], {"block_size": 16}, "scales must have"),
        ("GroupQueryAttention", [*attention_inputs(1, 1, 2)[:5], np.int32([7]), np.int32(8)], HEADS, "below 3"),
        ("GroupQueryAttention", [*attention_inputs(1, 1, 12), COS, SIN], HEADS | {"do_rotary": 1}, "a position"),
        ("RotaryEmbedding", [normal(1, 3, 16), [10], COS, SIN], {}, "a position must be between 0 and 11"),
    ],
)
def test_bad_inputs_are_refused(op, inputs, attributes, message):
    with pytest.raises(InvalidArgument, match=message):
        run(f"com.microsoft.{op}", *inputs, **attributes)


@pytest.mark.parametrize("stage", [1, 2])
def test_group_query_attention_reports_its_scores(stage):
    assert_matches_ort(GQA, *attention_inputs(1, 3, 4), num_heads=4, kv_num_heads=2, outputs=4, qk_output=stage)


def test_group_query_attention_normalises_heads_before_it_rotates():
    inputs, weights = [*attention_inputs(2, 3, 0), COS, SIN], normal(2, 16)
    options = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1, "outputs": 3}
    actual = run(GQA, *inputs, *[None] * 5, *weights, qk_norm_epsilon=0.5, k_norm_epsilon=0.1, **options)
    for i, epsilon in enumerate([0.5, 0.1]):
        heads = inputs[i].reshape(2, 3, -1, 16)
        inputs[i] = (heads / np.sqrt((heads**2).mean(-1, keepdims=True) + epsilon) * weights[i]).reshape(2, 3, -1)
    assert_same(actual, run_in_ort(*model_and_feed(GQA, inputs, **options)))


def test_a_padded_chunk_gives_the_answer_of_its_tokens():
    q, k, v, *cache = attention_inputs(1, 5, 4)[:5]
    rest = [*cache, np.int32([5]), np.int32(6), COS, SIN]
    options = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1, "outputs": 3}
    y, *present = run(GQA, q, k, v, *rest, *[None] * 7, np.int32([2]), **options)
    assert_same(
        [y[:, :2], *present], run_in_ort(*model_and_feed(GQA, [q[:, :2], k[:, :2], v[:, :2], *rest], **options))
    )


def test_attributes_of_rotary_embedding_that_change_nothing():
    inputs = [normal(2, 3, 32), np.int64([2]), COS, SIN]
    assert_matches_ort("com.microsoft.RotaryEmbedding", *inputs, scale=2.0, is_packed_batching=1)


@pytest.mark.parametrize(("tokens", "seen"), [(1, 2), (1, 5), (1, 7), (3, 6), (9, 0)])
def test_a_sliding_cache_keeps_the_latest_tokens(tokens, seen):
    length = seen + tokens
    inputs = [*attention_inputs(1, tokens, 5)[:5], np.int32([length - 1]), np.int32(length), COS, SIN]
    options = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1, "local_window_size": 3, "sliding_window_cache": 1}
    model, feed = model_and_feed(GQA, inputs, outputs=3, **options)
    (y, *present), (expected, *expected_present) = run_at_every_level(model, feed), run_in_ort(model, feed)
    kept = length if length <= 5 else 3 + (length - 6) % 3
    assert_same([y, np.stack(present)[..., :kept, :]], [expected, np.stack(expected_present)[..., :kept, :]])


@pytest.mark.parametrize(("bits", "dtype"), [(8, np.int8), (4, np.uint8)])
@pytest.mark.parametrize(("kind", "scales"), [("PER_TENSOR", [1]), ("PER_CHANNEL", [1, 2, 1, 16])])
@pytest.mark.parametrize(("tokens", "past"), [(3, 0), (1, 4)])
def test_a_quantized_cache(bits, dtype, kind, scales, tokens, past):
    inputs = [*attention_inputs(2, tokens, past), *[None] * 5, *(abs(normal(2, *scales)) + 2) / 2**bits]
    inputs[3:5] = random_bytes(2, 2, 2, past, 2 * bits).view(dtype)
    options = {"k_quant_type": kind, "v_quant_type": kind, "kv_cache_bit_width": bits}
    assert_matches_ort(GQA, *inputs, num_heads=4, kv_num_heads=2, outputs=3, **options)
