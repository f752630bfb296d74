"""IOBinding and OrtValue, and outputs that share memory with inputs."""

import itertools

import ml_dtypes
import numpy as np
import onnx
import pytest

import tenspeed
from support import LEVELS, assert_same, ort_session, parse, session
from tenspeed import OrtValue

DOUBLE = "(float[n,3] x) => (float[n,3] y) { y = Add(x, x) }"


def bind_pointer(bind, name, array):
    bind(name, "cpu", 0, array.dtype.type, array.shape, array.ctypes.data)


def test_pointers_are_read_and_written_at_each_run():
    model = session(parse(DOUBLE))
    x, y = np.ones((2, 3), np.float32), np.zeros((2, 3), np.float32)
    binding = model.io_binding()
    bind_pointer(binding.bind_input, "x", x)
    binding.bind_output(name="y", element_type=onnx.TensorProto.FLOAT, shape=[2, 3], buffer_ptr=y.ctypes.data)
    for value in (1, 5):
        x[:] = value
        model.run_with_iobinding(binding)
        assert (y == 2 * value).all()
    assert binding.get_outputs()[0].data_ptr() == y.ctypes.data
    assert not np.shares_memory(binding.copy_outputs_to_cpu()[0], y)


def test_an_output_without_memory_follows_the_shape_of_each_run():
    model = session(parse(DOUBLE))
    binding = tenspeed.IOBinding(model)
    binding.bind_output("y")
    for rows in (2, 0, 5):
        binding.bind_cpu_input("x", np.ones((rows, 3), np.float32))
        model.run_with_iobinding(binding)
        assert_same(binding.copy_outputs_to_cpu(), [np.full((rows, 3), 2, np.float32)])


def test_an_empty_tensor_needs_no_address():
    model = session(parse(DOUBLE))
    binding = model.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, (0, 3), 0)
    binding.bind_output("y", "cpu", 0, np.float32, (0, 3), 0)
    model.run_with_iobinding(binding)
    assert binding.get_outputs()[0].shape() == [0, 3]


SQUARE = "(float[40,40] a, float[40,40] b) => (float[40,40] y, float[40,40] z)"
BODIES = [
    "y = MatMul(a, b)  z = Sub(y, a)",
    "y = Transpose(a)  z = Softmax(b)",
    "y = Identity(b)  z = Identity(a)",
    "t = Relu(a)  y = MatMul(t, t)  z = MatMul(b, y)",
    "l, r = Split<num_outputs=2>(a)  p = Neg(l)  q = Add(r, l)  y = Concat<axis=0>(q, p)  z = Identity(y)",
    "s = SequenceConstruct(a)  y = Neg(b)  z = ConcatFromSequence<axis=0>(s)",
    "y = Neg(a)  n = NonZero(b)  f = Cast<to=1>(n)  m = ReduceMax(f)  z = Mul(a, m)",
]


@pytest.mark.parametrize("body", BODIES)
@pytest.mark.parametrize("level", [LEVELS[0], LEVELS[-1]])
def test_any_overlap_with_inputs_gives_the_answer_of_separate_memory(body, level):
    model = parse(f"{SQUARE} {{ {body} }}")
    ours, peer = session(model, level), ort_session(model)
    start = np.random.default_rng(0).standard_normal(5 * 1600, np.float32)
    for a, b, y, z in itertools.product([0], [0, 1600], [0, 1, 800, 1600], [0, 1600, 2400, 6400]):
        if abs(y - z) < 1600:
            continue
        memory = start.copy()
        views = {name: memory[at : at + 1600].reshape(40, 40) for name, at in zip("abyz", (a, b, y, z), strict=True)}
        expected = peer.run(None, {name: views[name].copy() for name in "ab"})
        binding = ours.io_binding()
        for name, view in views.items():
            bind_pointer(binding.bind_input if name in "ab" else binding.bind_output, name, view)
        ours.run_with_iobinding(binding)
        assert_same([views["y"], views["z"]], expected, f"at {a, b, y, z}")


def test_a_shared_cache_decodes_as_in_onnx_runtime():
    model = parse("""
        (float[1,t,64] q, float[1,t,32] k, float[1,t,32] v, float[1,2,p,16] past_k, float[1,2,p,16] past_v,
         int32[1] last, int32 total) => (float[1,t,64] y, float[1,2,?,16] present_k, float[1,2,?,16] present_v) {
            y, present_k, present_v = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2>(
                q, k, v, past_k, past_v, last, total)
        }""")
    ours, peer = session(model), ort_session(model)
    random = np.random.default_rng(0)
    binding = ours.io_binding()
    binding.bind_output("y")
    caches = [OrtValue.ortvalue_from_shape_and_type([1, 2, 10, 16], np.float32) for _ in "kv"]
    for name, cache in zip("kv", caches, strict=True):
        binding.bind_ortvalue_input(f"past_{name}", cache)
        binding.bind_ortvalue_output(f"present_{name}", cache)
    past = [np.zeros((1, 2, 0, 16), np.float32)] * 2
    for tokens, total in [(3, 3), (1, 4), (1, 5)]:
        feed = {name: random.standard_normal((1, tokens, 64 if name == "q" else 32), np.float32) for name in "qkv"}
        feed |= {"last": np.array([total - 1], np.int32), "total": np.array(total, np.int32)}
        expected, *past = peer.run(None, feed | {"past_k": past[0], "past_v": past[1]})
        for name, value in feed.items():
            binding.bind_cpu_input(name, value)
        ours.run_with_iobinding(binding)
        assert_same(binding.get_outputs()[0].numpy(), expected)
        assert_same([cache.numpy()[:, :, :total] for cache in caches], past)


@pytest.mark.parametrize("threads", [1, 2])
def test_one_buffer_for_past_and_present_decodes_as_two_do(threads):
    """The sequences of the batch differ in length, so that each appends at a place of its own."""
    model = parse("""
        (float[2,t,128] q, float[2,t,64] k, float[2,t,64] v, float[2,2,40,32] past_k, float[2,2,40,32] past_v,
         int32[2] last, int32 total) => (float[2,t,128] y, float[2,2,40,32] present_k, float[2,2,40,32] present_v) {
            y, present_k, present_v = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2>(
                q, k, v, past_k, past_v, last, total)
        }""")
    opened = session(model, threads=threads)
    assert [node["kernel"] for node in opened.report()["nodes"]] == ["grouped_attention"]
    random = np.random.default_rng(0)
    separate = [np.zeros((2, 2, 40, 32), np.float32) for _ in "kv"]
    shared = [OrtValue.ortvalue_from_numpy(cache.copy()) for cache in separate]
    binding = opened.io_binding()
    binding.bind_output("y")
    for name, cache in zip("kv", shared, strict=True):
        binding.bind_ortvalue_input(f"past_{name}", cache)
        binding.bind_ortvalue_output(f"present_{name}", cache)
    for tokens, lengths in [(19, [19, 12]), *((1, [20 + step, 13 + step]) for step in range(21))]:
        feed = {name: random.standard_normal((2, tokens, 128 if name == "q" else 64), np.float32) for name in "qkv"}
        feed |= {"last": np.int32(lengths) - 1, "total": np.array(max(lengths), np.int32)}
        expected, *separate = opened.run(None, feed | {"past_k": separate[0], "past_v": separate[1]})
        for name, value in feed.items():
            binding.bind_cpu_input(name, value)
        opened.run_with_iobinding(binding)
        np.testing.assert_array_equal(binding.get_outputs()[0].numpy(), expected)
        for cache, own in zip(shared, separate, strict=True):
            for row, length in enumerate(lengths):
                np.testing.assert_array_equal(cache.numpy()[row, :, :length], own[row, :, :length])


def test_bad_bindings_are_named_and_leave_the_session_usable():
    model = session(parse(DOUBLE))
    binding = model.io_binding()
    with pytest.raises(RuntimeError, match="no output is bound"):
        model.run_with_iobinding(binding)
    binding.bind_output("y")
    with pytest.raises(RuntimeError, match="required inputs are missing: 'x'"):
        model.run_with_iobinding(binding)
    binding.bind_cpu_input("x", np.ones((2, 3), np.float32))
    frozen = np.zeros((2, 3), np.float32)
    frozen.flags.writeable = False
    for target, message in [
        (np.zeros((3, 2), np.float32), r"output 'y' is float32 \[2,3\], but it is bound to float32 \[3,2\]"),
        (np.zeros((2, 3), np.int32), "bound to int32"),
        (frozen, "output 'y' must be bound to a writable.*read-only"),
    ]:
        binding.bind_ortvalue_output("y", OrtValue.ortvalue_from_numpy(target))
        with pytest.raises(RuntimeError, match=message):
            model.run_with_iobinding(binding)
        assert not target.any()
    with pytest.raises(RuntimeError, match=r"the device 'cuda' cannot be used: .*TENSPEED_UNTESTED_GPU"):
        binding.bind_output("y", "cuda")
    with pytest.raises(Exception, match=r"expected the address of float32 \[2,3\], got 0"):
        binding.bind_input("x", "cpu", 0, np.float32, (2, 3), 0)
    binding.bind_output("y")
    model.run_with_iobinding(binding)
    assert binding.get_outputs()[0].numpy().sum() == 12


def test_a_value_describes_itself_as_in_onnx_runtime():
    import onnxruntime

    questions = "shape data_type element_type tensor_size_in_bytes device_name has_value is_tensor is_tensor_sequence"
    for dtype in (np.float32, np.float16, np.float64, np.int64, np.uint8, np.bool_):
        array = np.ones((2, 3), dtype)
        ours, theirs = OrtValue.ortvalue_from_numpy(array), onnxruntime.OrtValue.ortvalue_from_numpy(array)
        for question in [*questions.split(), "data_ptr", "__dlpack_device__"]:
            assert getattr(ours, question)() == getattr(theirs, question)(), question


def test_update_inplace_keeps_the_address():
    array = np.zeros(4, np.float32)
    value = OrtValue.ortvalue_from_numpy(array)
    value.update_inplace(np.arange(8, dtype=np.float32)[::2])
    assert array.tolist() == [0, 2, 4, 6]
    with pytest.raises(RuntimeError, match="expected 4 elements of float32, got 4 of int32"):
        value.update_inplace(np.zeros(4, np.int32))


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.bool_, ml_dtypes.bfloat16])
def test_dlpack_shares_memory_and_keeps_it_alive(dtype):
    original = OrtValue.ortvalue_from_numpy(np.ones((2, 3), dtype))
    address = original.data_ptr()
    twins = [OrtValue.from_dlpack(original), OrtValue.from_dlpack(original.__dlpack__())]
    del original
    for twin in twins:
        assert twin.data_ptr() == address
        assert_same(twin.numpy(), np.ones((2, 3), dtype))


def test_dlpack_with_numpy():
    array = np.arange(6, dtype=np.float32).reshape(2, 3)
    assert np.shares_memory(np.from_dlpack(OrtValue.from_dlpack(array)), array)
    with pytest.raises(Exception, match="contiguous"):
        OrtValue.from_dlpack(array.T)


def test_values_of_every_kind_pass_from_run_to_run():
    split = session(parse("(float[2,3] x) => (seq(float[?,3]) s) { s = SplitToSequence(x) }"))
    join = session(parse("(seq(float[?,3]) s) => (float[2,3] y) { y = ConcatFromSequence<axis=0>(s) }"))
    x = OrtValue.ortvalue_from_numpy(np.arange(6, dtype=np.float32).reshape(2, 3))
    (pieces,) = split.run_with_ort_values(None, {"x": x})
    assert (pieces.is_tensor_sequence(), pieces.data_type(), pieces.element_type()) == (True, "seq(tensor(float))", 1)
    assert_same(join.run_with_ort_values(["y"], {"s": pieces})[0].numpy(), x.numpy())
    assert len(split.run(None, {"x": x})[0]) == 2
