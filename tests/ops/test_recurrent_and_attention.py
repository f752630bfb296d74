import numpy as np
import pytest
from one_node import assert_matches_ort, normal, run

from support import assert_same
from tenspeed.capi.onnxruntime_pybind11_state import InvalidArgument

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
STEPS, BATCH, FEATURES, HIDDEN = 5, 3, 4, 6


def layer_inputs(op, directions, lengths=(5, 2, 0)):
    width = GATES[op] * HIDDEN
    weights = [normal(directions, width, FEATURES), normal(directions, width, HIDDEN), normal(directions, 2 * width)]
    states = normal(2, directions, BATCH, HIDDEN)
    inputs = [normal(STEPS, BATCH, FEATURES), *(w / 3 for w in weights), np.int32(lengths), states[0]]
    return inputs + ([states[1], normal(directions, 3 * HIDDEN)] if op == "LSTM" else [])


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("RNN", {}),
        ("GRU", {}),
        ("GRU", {"linear_before_reset": 1, "clip": 0.7}),
        ("LSTM", {}),
        ("LSTM", {"input_forget": 1, "clip": 0.7}),
    ],
)
def test_sequences_of_unequal_length(op, attributes, direction):
    inputs = layer_inputs(op, 2 if direction == "bidirectional" else 1)
    outputs = 3 if op == "LSTM" else 2
    assert_matches_ort(op, *inputs, opset=7, outputs=outputs, hidden_size=HIDDEN, direction=direction, **attributes)


def test_activations_take_their_parameters_in_turn():
    activations = {"activations": ["HardSigmoid", "Softsign", "LeakyRelu"], "activation_alpha": [0.3, 0.1]}
    assert_matches_ort("LSTM", *layer_inputs("LSTM", 1), hidden_size=HIDDEN, activation_beta=[0.4], **activations)


def test_batch_first_layout_only_moves_axes():
    x, w, r, b, lengths, h = layer_inputs("GRU", 2)
    attributes = {"outputs": 2, "hidden_size": HIDDEN, "direction": "bidirectional"}
    y, last = run("GRU", x, w, r, b, lengths, h, **attributes)
    moved = run("GRU", x.swapaxes(0, 1), w, r, b, lengths, h.swapaxes(0, 1), layout=1, **attributes)
    assert_same(moved, [y.transpose(2, 0, 1, 3), last.swapaxes(0, 1)])


def test_attention_grows_an_empty_cache():
    inputs = [normal(2, 3, 16), normal(2, 3, 8), normal(2, 3, 6), None, normal(2, 2, 0, 4), normal(2, 2, 0, 3)]
    assert_matches_ort("Attention", *inputs, opset=23, outputs=3, q_num_heads=4, kv_num_heads=2, is_causal=1)


def test_attention_to_no_keys_gives_zeros():
    y = run("Attention", normal(1, 2, 3, 4), normal(1, 2, 0, 4), normal(1, 2, 0, 5), opset=23)
    assert_same(y, np.zeros((1, 2, 3, 5), np.float32))


Q = normal(1, 4, 3, 2)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("GRU", layer_inputs("GRU", 1, lengths=(6, 1, 1)), {}, "between 0 and 5, got 6"),
        ("GRU", layer_inputs("RNN", 1), {}, "W must have the shape"),
        ("RNN", layer_inputs("RNN", 1), {"activations": ["Swish"]}, "'Swish' is unknown"),
        ("Attention", [Q, normal(1, 3, 3, 2), normal(1, 3, 3, 2)], {}, "3 equal parts, got 4"),
        ("Attention", [Q, Q, Q, normal(3, 4)], {}, "attn_mask must broadcast"),
        ("RotaryEmbedding", [Q, normal(5, 1), normal(5, 1), np.int64([[0, 1, 5]])], {}, "between 0 and 4, got 5"),
    ],
)
def test_bad_sequence_layers_are_refused(op, inputs, attributes, message):
    with pytest.raises(InvalidArgument, match=message):
        run(op, *inputs, opset=23, **attributes)
