import json
import os
import resource
import signal
import subprocess

import numpy as np
import onnx
import pytest

from support import parse, relative_l2, run_in_ort

RNG = np.random.default_rng(5)
X = RNG.normal(size=(16, 64)).astype(np.float32)


def matrix(*shape):
    return (RNG.normal(size=shape or (64, 64)) / 8).astype(np.float32)


def chain(**weights):
    """A product for each weight, and each node named after its weight."""
    values = ["x", *(f"after_{name}" for name in weights)]
    nodes = " ".join(f"[{name}] {values[i + 1]} = MatMul({values[i]}, w_{name})" for i, name in enumerate(weights))
    width = len(next(iter(weights.values())))
    text = f"(float[n,{width}] x) => (float[n,{width}] {values[-1]}) {{ {nodes} }}"
    return parse(text, 17, **{f"w_{name}": array for name, array in weights.items()})


@pytest.fixture
def model(cli):
    """The input of `fragile` has one huge channel, which it ignores, and beside which the others round badly."""
    first, fragile = matrix(), matrix()
    first[:, 0] *= 300
    fragile[0] = 0
    cli.save(chain(first=first, fragile=fragile, third=matrix(), last=matrix()))
    np.save(cli.folder / "x.npy", X)
    return cli.folder / "model.onnx"


def quantize(cli, *words):
    return cli("quantize", "model.onnx", "--log-severity", "3", *words)


def held_out_error(path, source):
    return relative_l2(*(np.concatenate([run_in_ort(m, x=x[None]) for x in X[1::4]]) for m in (path, source)))


@pytest.mark.parametrize("method", ["dynamic", "static"])
def test_the_most_harmful_nodes_are_kept_until_the_error_fits(cli, model, method):
    assert quantize(cli, "--data", "x.npy", "--method", method)["output_error"] > 0.1
    report = quantize(cli, "--data", "x.npy", "--method", method, "--max-error", "0.05")
    kept = {harm["node"]: harm["kept_as"] for harm in report["ranking"] if harm["kept_as"]}
    # A static node rounds its result as well.
    assert kept == dict.fromkeys(["fragile"] if method == "dynamic" else ["first", "fragile"], "float")
    errors = [harm["error"] for harm in report["ranking"]]
    assert errors == sorted(errors, reverse=True) and len(errors) == 4
    assert (report["quantized_nodes"], report["held_out_samples"]) == (4 - len(kept), 4)

    result = cli.folder / report["file"]
    assert result.name == "model.quantized.onnx"
    assert report["output_error"] <= 0.05
    assert report["bytes"] == {"before": model.stat().st_size, "after": result.stat().st_size}
    assert report["faster"] == (report["latency_ms"]["before"] > 1.05 * report["latency_ms"]["after"])


def test_int4_tries_8_bits_before_float(cli, model):
    cli.save(chain(first=matrix(), second=matrix(), third=matrix()))
    words = "--data", "x.npy", "--method", "int4", "--block-size", "16"
    report = quantize(cli, *words, "--max-error", str(0.95 * quantize(cli, *words)["output_error"]))
    assert [harm["kept_as"] for harm in report["ranking"]] == ["int8", None, None]
    nodes = onnx.load(cli.folder / report["file"]).graph.node
    assert sorted(onnx.helper.get_node_attr_value(node, "bits") for node in nodes) == [4, 4, 8]
    assert report["output_error"] == pytest.approx(held_out_error(cli.folder / report["file"], model), rel=0.05)


def test_fp16_with_an_excluded_node(cli, model):
    report = quantize(cli, "--method", "fp16", "--keep-io-types", "--exclude", "last", "-o", "half.onnx")
    assert (report["method"], report["quantized_nodes"]) == ("fp16", 3)
    assert [report[key] for key in ("output_error", "latency_ms", "faster")] == [None] * 3
    assert 0 < held_out_error(cli.folder / "half.onnx", model) < 2e-3


@pytest.mark.parametrize("position", [0, 1], ids=["calibration", "held out"])
def test_fp16_does_not_overflow_on_any_sample(cli, position):
    cli.save(chain(up=1e3 * matrix(), down=1e-3 * matrix(), last=matrix()))
    samples = X[:4].copy()
    samples[position] *= 100
    np.save(cli.folder / "x.npy", samples)
    report = quantize(cli, "--method", "fp16", "--keep-io-types", "--data", "x.npy")
    assert report["quantized_nodes"] == 1
    outputs = (run_in_ort(cli.folder / name, x=samples) for name in (report["file"], "model.onnx"))
    assert relative_l2(*outputs) < 2e-3


def test_a_result_that_is_not_finite_is_not_written(cli):
    cli.save(chain(down=1e-4 * matrix(), last=matrix()))
    np.save(cli.folder / "x.npy", 1e6 * X)
    message = cli.error("quantize", "model.onnx", "--method", "fp16", "--data", "x.npy")
    assert "must stay finite on the samples, got NaN or infinity; try --keep-io-types" in message
    assert sorted(os.listdir(cli.folder)) == ["model.onnx", "x.npy"]


def test_it_says_when_the_result_is_not_faster(cli):
    """Rounding a million activations costs more than multiplying each by one weight."""
    cli.save(
        "(float[n,1,1000,1000] x) => (float[n,1,1,1] y) { y = Conv<strides=[1000,1000]>(x, w) }", w=matrix(1, 1, 1, 1)
    )
    np.save(cli.folder / "x.npy", np.ones((2, 1, 1000, 1000), np.float32))
    status, shown = cli.on_terminal("quantize", "model.onnx", "--data", "x.npy", "--method", "dynamic")
    assert status == 0
    assert "The result is NOT faster" in shown
    assert "Timing: " in shown


def test_a_budget_that_nothing_meets_writes_nothing(cli, model):
    message = cli.error("quantize", "model.onnx", "--data", "x.npy", "--max-error", "1e-9")
    assert "no node can be quantised within an error of 1e-09; the least that was reached is" in message
    assert sorted(os.listdir(cli.folder)) == ["model.onnx", "x.npy"]


def test_all_layouts_of_samples_mean_the_same(cli):
    cli.save("(float[2,1,4,4] x) => (float[2,3,4,4] y) { y = Conv(x, w) }", w=matrix(3, 1, 1, 1))
    samples = matrix(3, 2, 1, 4, 4)
    np.save(cli.folder / "stacked.npy", samples)
    np.savez(cli.folder / "joined.npz", x=np.concatenate(samples))
    (folder := cli.folder / "each").mkdir()
    np.save(folder / "0.npy", samples[0])
    np.savez(folder / "1.npz", x=samples[1])
    (folder / "2.json").write_text(json.dumps({"x": samples[2].tolist()}))
    (folder / "notes.txt").write_text("not a sample")
    reports = [quantize(cli, "--data", data) for data in ("stacked.npy", "joined.npz", "each")]
    assert len({(report["method"], report["output_error"]) for report in reports}) == 1
    assert reports[0]["method"] == "static"


def write_bad_samples(folder):
    good, bad = np.ones((4, 2), np.float32), np.float32([[1, 1], [1, 1], [1, np.nan], [1, 1]])
    np.save(folder / "one.npy", good)
    np.savez(folder / "nan.npz", x=good, z=bad)
    np.savez(folder / "wide.npz", x=good, z=np.ones((4, 3), np.float32))
    np.savez(folder / "none.npz", x=good[:0], z=good[:0])
    np.savez(folder / "single.npz", x=good[:1], z=good[:1])
    np.savez(folder / "uneven.npz", x=good, z=good[:3])
    np.savez(folder / "unnamed.npz", good, good)
    np.savez_compressed(folder / "compressed.npz", x=good, z=good)
    (folder / "cut.npz").write_bytes((folder / "nan.npz").read_bytes()[:300])
    (folder / "empty").mkdir()
    (folder / "each").mkdir()
    np.savez(folder / "each/cat.npz", x=good)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("nan.npz", "nan.npz: sample 2: input 'z' must be finite, got nan at [0,1]"),
        ("wide.npz", "wide.npz: sample 0: input 'z' must be float32 [n,2], got float32 [1,3]"),
        ("none.npz", "none.npz: expected samples, got none"),
        ("single.npz", "expected at least 2 samples"),
        ("uneven.npz", "uneven.npz: expected as many samples of 'z' as of 'x', 4, got 3"),
        ("unnamed.npz", "unnamed.npz: there is no input 'arr_0'; the inputs are 'x'"),
        ("compressed.npz", "compressed.npz: expected an archive from numpy.savez, got a compressed one"),
        ("cut.npz", "cut.npz: the archive is cut off"),
        ("one.npy", "one.npy: expected a .npz file with the arrays 'x', 'z'"),
        ("empty", "empty: expected samples in .npy, .npz or .json files, got none"),
        ("each", "each/cat.npz: input 'z' must be float32 [n,2], got nothing"),
        ("photo.jpg", "photo.jpg: expected a .npy or .npz file, or a folder"),
    ],
)
def test_bad_samples(cli, data, message):
    cli.save("(float[n,2] x, float[n,2] z) => (float[n,2] y) { s = Add(x, z)  y = MatMul(s, w) }", w=matrix(2, 2))
    write_bad_samples(cli.folder)
    assert cli.error("quantize", "model.onnx", "--data", data).startswith(message)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["--max-error", "0.1"], 2, "--max-error needs --data"),
        (["--max-error", "nan"], 2, "--max-error must be a number from 0 up"),
        (["--method", "static"], 2, "--method static needs --data"),
        (["--block-size", "32"], 2, "--block-size needs --method int4"),
        (["--exclude", "frail"], 1, "--exclude must name nodes of the model, got 'frail'"),
        (["-o", "nowhere/out.onnx"], 1, "its folder does not exist"),
    ],
)
def test_wrong_flags(cli, model, words, status, message):
    assert message in cli.error("quantize", "model.onnx", *words, status=status)


def test_a_quantised_model_is_refused(cli, model):
    assert "may be in low precision already" in cli.error("quantize", quantize(cli)["file"])


def test_the_data_of_the_source_is_not_overwritten(cli):
    onnx.save(chain(only=matrix()), cli.folder / "model.onnx", save_as_external_data=True, location="out.onnx.data")
    assert "a file that model.onnx needs" in cli.error("quantize", "model.onnx", "-o", "out.onnx", "--external-data")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("flags", [[], ["--external-data"]])
def test_a_full_disk_leaves_the_source_and_the_earlier_output(cli, model, flags):
    quantize(cli, *flags)
    before = contents(cli.folder)
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))}
    assert "cannot write" in cli("quantize", "model.onnx", "--method", "fp16", *flags, status=1, **limit)["error"]
    assert contents(cli.folder) == before
    quantize(cli, "--method", "fp16", "--keep-io-types", *flags)
    assert contents(cli.folder).keys() == before.keys()
    assert held_out_error(cli.folder / "model.quantized.onnx", model) < 2e-3


def save_wide_chain(folder, layers, width):
    """Its weights are written one by one. Returns their size."""
    model = chain(**{f"layer{i}": np.zeros((width, 1), np.float32) for i in range(layers)})
    weights = np.random.default_rng(0).standard_normal((width, width), np.float32) / np.float32(width**0.5)
    with open(folder / "model.data", "wb") as file:
        for tensor in model.graph.initializer:
            tensor.dims[1] = width
            onnx.external_data_helper.set_external_data(tensor, "model.data", file.tell(), weights.nbytes)
            tensor.ClearField("raw_data")
            weights.tofile(file)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    np.save(folder / "x.npy", weights[:4])
    return layers * weights.nbytes


def test_a_run_killed_while_it_writes_leaves_the_earlier_output(cli):
    save_wide_chain(cli.folder, 8, 1024)
    quantize(cli, "--external-data")
    before = contents(cli.folder)
    words = [cli.program, "quantize", "model.onnx", "--method", "fp16", "--external-data", "--log-severity", "1"]
    with subprocess.Popen(words, cwd=cli.folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        assert b"tenspeed: Writing: 0%\n" in process.stderr
        process.send_signal(signal.SIGKILL)
    assert all((cli.folder / name).read_bytes() == before[name] for name in ("model.onnx", "model.data"))
    # The signal may have come too late, and then the new output is whole.
    feed = {"x": np.load(cli.folder / "x.npy")}
    result = cli.folder / "model.quantized.onnx"
    is_half = onnx.load(result).graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.FLOAT16
    actual = run_in_ort(result, x=feed["x"].astype(np.float16 if is_half else np.float32))
    assert relative_l2(actual, run_in_ort(cli.folder / "model.onnx", feed)) < 0.5
    quantize(cli, "--external-data")
    assert not list(cli.folder.glob(".tenspeed-*"))


def quantize_with_peak(cli, *words, **environment):
    """The report, and the most memory that the command held at any of its steps."""
    words = [cli.program, "quantize", "model.onnx", "--log-severity", "1", *words]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    peak = 0
    with subprocess.Popen(words, cwd=cli.folder, env=os.environ | environment, **pipes) as process:
        while process.stderr.readline():
            with open(f"/proc/{process.pid}/status") as status:
                peak = max([peak, *(int(line.split()[1]) << 10 for line in status if line.startswith("VmHWM"))])
        return json.load(process.stdout), peak


def test_a_model_larger_than_memory_goes_in_stages_to_the_same_result(cli):
    size = save_wide_chain(cli.folder, 96, 512)
    words = "--data", "x.npy", "--method", "static"
    whole = quantize(cli, *words, "-o", "whole.onnx")
    staged, peak = quantize_with_peak(cli, *words, "-o", "staged.onnx", TENSPEED_MEMORY_LIMIT=str(size // 2))
    assert 0 < peak < size / 2
    assert (cli.folder / "staged.onnx").read_bytes() == (cli.folder / "whole.onnx").read_bytes()
    assert staged["output_error"] == pytest.approx(whole["output_error"], rel=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["dynamic", "static", "int4", "fp16"])
def test_a_model_over_4_gb_needs_a_fraction_of_its_size(cli, method):
    size = save_wide_chain(cli.folder, 66, 4096)
    report, peak = quantize_with_peak(cli, "--method", method, *(["--data", "x.npy"] if method == "static" else []))
    assert report["quantized_nodes"] == 66
    assert 0 < peak < size / 6
    for path in cli.folder.iterdir():
        path.unlink()
