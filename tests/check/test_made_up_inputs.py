import numpy as np
import pytest

from support import parse
from tenspeed import diagnose


def check(inputs, body, expect, shapes=None, **weights):
    """`y` must come out as expected. The input `given` is there because expecting needs one."""
    model = parse(f"(float given, {inputs}) => (y) {{ {body} }}", **weights)
    given = {"given": np.zeros((), np.float32)}
    result = diagnose.check(model.SerializeToString(), given, shapes=shapes, expect={"y": expect})
    assert result, str(result)
    return {each["name"]: each["type"] for each in result.inputs if each["made_up"]}


@pytest.mark.parametrize(
    ("lookups", "largest"),
    [
        ("a = Gather(ten, ids)", 9),
        ("a = Gather(ten, ids)  b = Gather(four, ids)", 3),
        ("a = Gather<axis=1>(ten, ids)", 5),
        ("f = Flatten(ids)  a = Gather(ten, f)", 9),
        ("a = Gather(ten, ids)  next = Add(ids, ids)  b = Gather(four, next)", 1),
        (
            "a = If(yes) <then_branch = t() => (p) { p = Gather(four, ids) },"
            "  else_branch = e() => (q) { q = Neg(ten) }>",
            3,
        ),
    ],
)
def test_token_ids_range_over_the_smallest_table_that_they_index(lookups, largest):
    tables = {"ten": np.zeros((10, 6), np.float32), "four": np.zeros((4, 6), np.float32), "yes": np.bool_(True)}
    body = (
        f"{lookups}  is = Equal(ids, largest)  n = Cast<to=7>(is)  over = Greater(ids, largest)  m = Cast<to=7>(over)"
    )
    body += "  both = Concat<axis=0>(n, m)  y = ReduceMax<keepdims=0>(both, axes)"
    check("int64[b,s] ids", body, np.int64([1, 0]), largest=np.int64(largest), axes=np.int64([1]), **tables)


DECODER = """int64[batch,total_length] attention_mask, int64[batch,length] input_ids, int64[batch,length] position_ids,
    float[batch,2,past_length,8] past_key"""


def test_a_decoder_starts_with_no_past():
    types = check(DECODER, "y = Identity(position_ids)", np.arange(128)[None])
    assert (types["attention_mask"], types["past_key"]) == ("int64 [1,128]", "float32 [1,2,0,8]")


def test_mask_and_positions_follow_a_given_past():
    shapes = {"input_ids": (1, 2), "past_key": (1, 2, 5, 8)}
    body = "y = Concat<axis=1>(position_ids, attention_mask)"
    check(DECODER, body, np.int64([[5, 6, 1, 1, 1, 1, 1, 1, 1]]), shapes)


@pytest.mark.parametrize(
    ("declaration", "value"),
    [
        ("int64[b] input_lengths", np.int64([128])),
        ("float[3] scales", np.ones(3, np.float32)),
        ("int64 sr", np.array(16000)),
        ("bool[1] use_cache_branch", np.array([False])),
    ],
)
def test_settings_get_their_usual_values(declaration, value):
    check(declaration, f"y = Identity({declaration.split()[1]})", value)


def test_images_sounds_and_states_get_their_usual_shapes():
    inputs = "float[n,c,h,w] planes, uint8[n,r,s,3] pixels, float[n,t] audio, float[2,?,64] state"
    assert check(inputs, "y = Identity(given)", np.zeros((), np.float32)) == {
        "planes": "float32 [1,3,224,224]",
        "pixels": "uint8 [1,224,224,3]",
        "audio": "float32 [1,16000]",
        "state": "float32 [2,1,64]",
    }
