import json

import numpy as np
import pytest

from support import parse

SUM = "(float[n] a, float[n] b) => (float[n] sum, float[n] product) { sum = Add(a, b)  product = Mul(a, b) }"


def echo(cli, declared, value):
    cli.save(f"({declared} x) => ({declared} x) {{}}")
    return cli("run", "model.onnx", "--input", f"x={value}")["outputs"]["x"]


def test_inputs_from_npy_and_json(cli):
    cli.save(SUM)
    np.save(cli.folder / "a.npy", np.float32([1, 2]))
    (cli.folder / "b.json").write_text("[3, 4.5]")
    (cli.folder / "both").write_text('{"a": [1, 2], "b": [3, 4.5]}', encoding="utf-8-sig")
    expected = {
        "outputs": {
            "sum": {"dtype": "float32", "shape": [2], "data": [4, 6.5]},
            "product": {"dtype": "float32", "shape": [2], "data": [3, 9]},
        }
    }
    assert cli("run", "model.onnx", "--input", "a=a.npy", "--input", "b=b.json") == expected
    assert cli("run", "-i", "a=[1,2]", "--input=b=[3,4.5]", "model.onnx") == expected
    assert cli("run", "model.onnx", "--inputs", "both") == expected
    assert cli("run", "model.onnx", "--inputs", '{"a": [1, 2]}', "-i", "b=/dev/stdin", input=b"[3, 4.5]") == expected


def test_chosen_outputs(cli):
    cli.save(SUM)
    assert list(cli("run", "model.onnx", "-i", "a=[1]", "-i", "b=[2]", "--output", "product")["outputs"]) == ["product"]


@pytest.mark.parametrize(
    ("declared", "dtype", "shape", "data"),
    [
        ("float", "float32", [], -0.1),
        ("float[2,1,2]", "float32", [2, 1, 2], [[[1.0, "NaN"]], [["Infinity", "-Infinity"]]]),
        ("double[3]", "float64", [3], [1 / 3, 5e-324, -0.0]),
        ("float16[2]", "float16", [2], [65504.0, "NaN"]),
        ("bfloat16[1]", "bfloat16", [1], [1.5]),
        ("int64[2]", "int64", [2], [2**63 - 1, -(2**63)]),
        ("uint64[1]", "uint64", [1], [2**64 - 1]),
        ("int4[2]", "int4", [2], [-8, 7]),
        ("bool[2]", "bool", [2], [True, False]),
        ("string[3]", "string", [3], ['a "b"\n', "日本語", "NaN"]),
        ("string", "string", [], "x.npy"),
        ("complex64[1]", "complex64", [1], [[1.0, -2.0]]),
        ("float[2,0]", "float32", [2, 0], [[], []]),
    ],
)
def test_values_come_back_exactly_and_can_be_fed_again(cli, declared, dtype, shape, data):
    printed = echo(cli, declared, json.dumps(data))
    assert repr(printed) == repr({"dtype": dtype, "shape": shape, "data": data})
    assert echo(cli, declared, json.dumps(printed)) == printed


def test_a_shape_may_come_with_flat_or_empty_data(cli):
    assert echo(cli, "int32[2,2]", '{"shape": [2, 2], "data": [1, 2, 3, 4.0]}')["data"] == [[1, 2], [3, 4]]
    assert echo(cli, "float[n,3]", '{"shape": [0, 3], "data": []}')["shape"] == [0, 3]


def test_float32_round_trips_bit_for_bit(cli):
    x = np.random.default_rng(0).integers(0, 2**32, 20000, np.uint32).view(np.float32)
    # The shortest text of the last one, read as a float64 and rounded again, gives its neighbour.
    x = np.append(x[np.isfinite(x)], np.uint32(0x15AE43FD).view(np.float32))
    np.save(cli.folder / "x.npy", x)
    assert np.float32(echo(cli, "float[n]", "x.npy")["data"]).tobytes() == x.tobytes()


def test_sequences_maps_and_optionals(cli):
    assert [item["data"] for item in echo(cli, "seq(int64[n])", "[[1], [2, 3]]")] == [[1], [2, 3]]
    assert echo(cli, "map(int64, float)", '{"-3": 0.5}') == {"-3": 0.5}
    assert echo(cli, "map(string, int64)", '{"7": 1}') == {"7": 1}
    assert echo(cli, "optional(float[1])", "null") is None
    assert echo(cli, "optional(float[1])", "[2]")["data"] == [2]


def test_text_that_is_not_utf8_is_replaced(cli):
    model = parse('() => (string y_Q) { y_Q = Constant<value = string {"a_Q"}>() }').SerializeToString()
    (cli.folder / "model.onnx").write_bytes(model.replace(b"_Q", b"_\xff"))
    assert cli("run", "model.onnx")["outputs"]["y_\ufffd"]["data"] == "a_\ufffd"
    assert "\ufffd" in cli.error("run", b"\xff.onnx")


def test_names_may_hold_any_character(cli):
    cli.save('(float "a", float "a=b:0/c") => (float y) { y = Sub("a", "a=b:0/c") }')
    np.save(cli.folder / "k=v.npy", np.float32(5))
    assert cli("run", "model.onnx", "-i", "a=k=v.npy", "-i", "a=b:0/c=-2")["outputs"]["y"]["data"] == 7


def test_output_files_stay_in_their_folder_and_apart(cli):
    names = ["logits", "../up", "a/b", "a:b", "A_B"]
    nodes = " ".join(f'"{name}" = Constant<value_int = {number}>()' for number, name in enumerate(names))
    ports = ", ".join(f'int64 "{name}"' for name in names)
    cli.save(f"() => ({ports}) {{ {nodes} }}")
    outputs = cli("run", "model.onnx", "--output-dir", "new/out")["outputs"]
    assert outputs["logits"] == {"dtype": "int64", "shape": [], "file": "new/out/logits.npy"}
    files = [cli.folder / outputs[name]["file"] for name in names]
    assert [np.load(file) for file in files] == list(range(len(names)))
    assert {file.resolve().parent for file in files} == {cli.folder.resolve() / "new/out"}
    assert len({file.name.lower() for file in files}) == len(names)


@pytest.mark.parametrize(
    ("declared", "word", "expected"),
    [
        ("float[2]", "z=[1,2]", ["'z'", "'x'"]),
        ("float[2]", "x.npy", ["NAME=VALUE", "'x'"]),
        ("float[2]", "x=absent.npy", ["absent.npy"]),
        ("float[2]", "x=absent.json", ["absent.json"]),
        ("float[2]", "x=[1,2", ["'x'", "JSON", "column"]),
        ("float[2]", "x=[1,2,3]", ["[2]", "[3]"]),
        ("float[2]", "x=[[1,2]]", ["[2]", "[1,2]"]),
        ("float[2]", "x=[1,NaN]", ["quotes"]),
        ("float[2]", "x=[1,-Infinity]", ["quotes"]),
        ("float[2]", "x=[1,null]", ["number", "null"]),
        ("float[2]", "x=[1,[2]]", ["number", "list"]),
        ("float[2]", 'x={"dtype": "float64", "data": [1,2]}', ["float32", "float64"]),
        ("float[2]", 'x={"dtype": "real", "data": [1,2]}', ["dtype", "real"]),
        ("float[2]", 'x={"shape": [3], "data": [1,2]}', ["[3]", "2"]),
        ("float[2]", 'x={"dims": [2], "data": [1,2]}', ["shape", "dims"]),
        ("float[m,n]", 'x={"shape": [2,1], "data": [[1,2]]}', ["[2,1]", "[1,2]"]),
        ("float[m,n]", 'x={"shape": [1000000000000,0], "data": []}', ["--output-dir"]),
        ("float[m,n]", "x=[[1,2],[3]]", ["list of 2", "list of 1"]),
        ("int64[1]", "x=[1.5]", ["int64", "1.5"]),
        ("int64[1]", f"x=[{2**63}]", ["int64", str(2**63)]),
        ("uint64[1]", "x=[-1]", ["uint64", "-1"]),
        ("uint8[1]", "x=[256]", ["uint8", "256"]),
        ("bool[1]", "x=[2]", ["bool", "2"]),
        ("string[1]", "x=[2]", ["string", "2"]),
    ],
)
def test_bad_inputs_are_explained(cli, declared, word, expected):
    cli.save(f"({declared} x) => ({declared} x) {{}}")
    message = cli.error("run", "model.onnx", "--input", word)
    assert all(part in message for part in expected), message


def test_a_missing_or_repeated_input(cli):
    cli.save(SUM)
    assert "'b'" in cli.error("run", "model.onnx", "-i", "a=[1]")
    assert "twice" in cli.error("run", "model.onnx", "-i", "a=[1]", "-i", "a=[2]", "-i", "b=[3]")


def test_deep_nesting_is_a_short_error(cli):
    cli.save(SUM)
    (cli.folder / "deep.json").write_text("[" * 200_000 + "]" * 200_000)
    assert len(cli.error("run", "model.onnx", "-i", "a=deep.json", "-i", "b=[1]")) < 200
