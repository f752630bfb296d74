"""What the cache keeps, and when it is used."""

import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from caching import X, entries, layer, let_files_age, load, save_layer, weights

import tenspeed
from support import LEVELS, Level, assert_same, parse, run_in_ort, session


@pytest.fixture
def model(tmp_path):
    return save_layer(tmp_path / "model.onnx")


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "cache"


def everything():
    """Weights that are packed, read, both, and defaults; fusions, subgraphs, strings and each kind of attribute."""
    rng = np.random.default_rng(0)
    model = parse(
        """(int64[n] ids, float[b,8,h,w] image, bool c, float[64] default, seq(float[?]) items) =>
           (float[n,300] logits, float[b,32,h,w] maps, float[n,64] z, string[n] words, int64[n] codes, float[n] filled,
            int64 length, float[300,64] same) {
            e = Gather(tied, ids)  p = MatMul(e, packed)  q = Add(p, default)  logits = Gemm<transB=1>(q, tied)
            c1 = Conv<pads=[1,1,1,1], auto_pad="NOTSET">(image, filters)  maps = LeakyRelu<alpha=0.25>(c1)
            z = If(c) <then_branch = t () => (float[?,?] a) { a = MatMul(q, packed) },
                       else_branch = f () => (float[?,?] d) { d = Mul(q, q) }>
            words = Gather(names, ids)
            codes = ai.onnx.ml.LabelEncoder<keys_strings=["7", "9"], values_int64s=[70, 90]>(words)
            size = Shape(ids)  sevens = ConstantOfShape<value = float[1] {7}>(size)
            filled = ai.onnx.ml.Scaler<offset=[1.0], scale=[0.5]>(sevens)
            length = SequenceLength(items)  same = Identity(tied)
        }""",
        tied=rng.standard_normal((300, 64), np.float32),
        packed=rng.standard_normal((64, 64), np.float32),
        filters=rng.standard_normal((32, 8, 3, 3), np.float32),
        default=rng.standard_normal(64, np.float32),
        names=np.array([str(i) for i in range(300)], object),
    )
    onnx.helper.set_model_props(model, {"labels": "cat, dog"})
    return model, {
        "ids": np.array([7, 299, 9]),
        "image": rng.standard_normal((2, 8, 12, 9), np.float32),
        "items": [X[0]],
    }


def described(opened):
    ports = opened.get_inputs() + opened.get_overridable_initializers() + opened.get_outputs()
    return [(p.name, p.type, p.shape) for p in ports], opened.get_modelmeta(), opened.report() | {"cache": None}


@pytest.mark.parametrize("config", [{}, {"tenspeed.plain_kernels": "1"}, {"tenspeed.isa": "baseline"}])
@pytest.mark.parametrize("level", LEVELS)
def test_a_hit_is_the_same_session_as_one_without_a_cache(folder, level, config):
    model, feed = everything()
    plain, miss, hit = (
        session(model, level, config=config | {"tenspeed.cache_dir": str(where)}) for where in ("", folder, folder)
    )
    assert [each.report()["cache"]["status"] for each in (plain, miss, hit)] == ["off", "miss", "hit"]
    assert described(hit) == described(miss) == described(plain)
    for condition in (True, False):
        feed["c"] = np.array(condition)
        outputs = hit.run(None, feed)
        assert_same(outputs, run_in_ort(model, feed))
        np.testing.assert_equal(outputs, plain.run(None, feed))
        assert all(output.flags.writeable for output in outputs)


def test_nothing_is_written_unasked(tmp_path, model, monkeypatch):
    monkeypatch.delenv("TENSPEED_CACHE_DIR", raising=False)
    for variable in ("HOME", "XDG_CACHE_HOME", "TMPDIR"):
        monkeypatch.setenv(variable, str(tmp_path))
    monkeypatch.chdir(tmp_path)
    assert session(model).report()["cache"] == {"status": "off", "reason": "", "path": ""}
    assert list(tmp_path.iterdir()) == [model]


def test_the_config_entry_overrides_the_environment(tmp_path, model, folder, monkeypatch):
    monkeypatch.setenv("TENSPEED_CACHE_DIR", str(folder))
    assert load(model, "")["status"] == "off"
    assert load(model, tmp_path / "other")["status"] == "miss"
    assert not folder.exists()
    assert session(model).report()["cache"]["path"] == str(*entries(folder))


def test_a_hit_maps_the_packed_weights_which_are_all_that_is_kept(model, folder):
    path = load(model, folder)["path"]
    assert weights().nbytes <= os.path.getsize(path) < 1.1 * weights().nbytes
    opened = session(model, config={"tenspeed.cache_dir": str(folder)})
    assert path in Path("/proc/self/maps").read_text()
    del opened
    assert path not in Path("/proc/self/maps").read_text()


def test_a_hit_runs_no_pass(model, folder, capfd):
    options = tenspeed.SessionOptions(log_severity_level=0)
    options.add_session_config_entry("tenspeed.cache_dir", str(folder))
    (first, *_) = tenspeed.InferenceSession(model, options).report()["passes"]
    assert first["name"] in capfd.readouterr().err
    assert tenspeed.InferenceSession(model, options).report()["passes"][0] == first
    assert first["name"] not in capfd.readouterr().err


def test_a_hit_does_not_read_the_model(model, folder):
    """Writing to a page of a mapping that is dirty already changes no time, so only a reader could tell."""
    shared = np.memmap(model, np.uint8)
    shared[:] = shared.copy()
    let_files_age()
    load(model, folder)
    before = model.stat().st_ctime_ns
    shared[:] = 0
    if model.stat().st_ctime_ns != before:
        pytest.skip("this file system notices every write")
    assert load(model, folder)["status"] == "hit"


def test_the_same_content_shares_an_entry_wherever_it_comes_from(tmp_path, model, folder):
    load(model, folder)
    (tmp_path / "link.onnx").symlink_to(model)
    for source in (shutil.copy(model, tmp_path / "copy.onnx"), tmp_path / "link.onnx", model.read_bytes()):
        assert load(source, folder)["status"] == "hit"
    assert load(layer(1), folder, seed=1)["status"] == "miss"


@pytest.mark.parametrize("wait", [let_files_age, lambda: None], ids=["later", "at once"])
def test_a_model_that_is_rewritten_in_place_is_a_miss_even_with_its_old_time(model, folder, wait):
    for seed in range(3):
        before = model.stat()
        save_layer(model, seed)
        os.utime(model, ns=(before.st_atime_ns, before.st_mtime_ns))
        wait()
        assert [load(model, folder, seed)["status"] for _ in range(2)] == ["miss", "hit"]


def save_with_external_data(place, seed):
    place.mkdir(exist_ok=True)
    (place / "weights.bin").unlink(missing_ok=True)
    onnx.save(layer(seed), place / "model.onnx", save_as_external_data=True, location="weights.bin")
    return place / "model.onnx"


def test_external_data_are_part_of_the_key(tmp_path, folder):
    models = [save_with_external_data(tmp_path / str(seed), seed) for seed in range(2)]
    assert models[0].read_bytes() == models[1].read_bytes()
    let_files_age()
    for status in ("miss", "hit"):
        assert [load(model, folder, seed)["status"] for seed, model in enumerate(models)] == [status] * 2
    beside = {"session.model_external_initializers_file_folder_path": str(tmp_path / "1")}
    assert load(models[0].read_bytes(), folder, 1, beside)["status"] == "hit"

    (tmp_path / "0" / "weights.bin").write_bytes(weights(2).tobytes())
    assert load(models[0], folder, 2)["status"] == "miss"
    (tmp_path / "0" / "weights.bin").unlink()
    with pytest.raises(Exception, match="no such file"):
        load(models[0], folder, 2)


def test_options_that_change_the_result_have_entries_of_their_own(model, folder):
    load(model, folder)
    assert load(model, folder, threads=1, providers=["QNNExecutionProvider"])["status"] == "hit"
    assert load(model, folder, config={"tenspeed.precision": "fp32"})["status"] == "hit"
    assert load(model, folder, level=Level.ORT_ENABLE_BASIC)["status"] == "miss"
    assert load(model, folder, config={"tenspeed.plain_kernels": "1"})["status"] == "miss"
    assert load(model, folder, config={"tenspeed.disable_passes": "fuse_matmul"})["status"] == "miss"
    has_wider_kernels = session(model, config={"tenspeed.cache_dir": ""}).report()["instruction_set"] != "baseline"
    assert load(model, folder, config={"tenspeed.isa": "baseline"})["status"] == (
        "miss" if has_wider_kernels else "hit"
    )


def test_saving_the_optimised_model_bypasses_the_cache(tmp_path, model, folder):
    load(model, folder)
    outcome = load(model, folder, save_to=tmp_path / "saved.onnx")
    assert outcome["status"] == "off" and "saving" in outcome["reason"]
    load(tmp_path / "saved.onnx", "")


@pytest.mark.parametrize("typed", ["cache", "./cache/", "a/b//c", "~/cache", "~", "my café", "link", "odd\udcff"])
def test_the_folder_may_be_typed_in_any_way(tmp_path, model, monkeypatch, typed):
    for name in ("home", "here", "linked"):
        (tmp_path / name).mkdir()
    (tmp_path / "here" / "link").symlink_to(tmp_path / "linked")
    monkeypatch.chdir(tmp_path / "here")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert [load(model, typed)["status"] for _ in range(2)] == ["miss", "hit"]
    assert len(entries(Path(typed).expanduser())) == 1


def test_the_entry_that_was_used_longest_ago_is_evicted(folder):
    bound = {"tenspeed.cache_max_size": "2.5M"}
    statuses = []
    for seed in (0, 1, 0, 2, 0, 1):
        statuses.append(load(layer(seed), folder, seed, bound)["status"])
        assert sum(file.stat().st_size for file in folder.iterdir()) <= 2.5 * 2**20
        let_files_age()
    assert statuses == ["miss", "miss", "hit", "miss", "hit", "miss"]


def test_an_entry_above_the_bound_is_not_stored_and_evicts_nothing(folder):
    load(layer(0), folder)
    outcome = load(layer(1), folder, 1, {"tenspeed.cache_max_size": "1000k"})
    assert outcome["status"] == "failed" and "may hold only 1024000" in outcome["reason"]
    assert load(layer(0), folder)["status"] == "hit"
