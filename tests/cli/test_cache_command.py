import os
import re

import numpy as np
import pytest

import tenspeed
from support import session


@pytest.fixture(autouse=True)
def model(cli, monkeypatch):
    monkeypatch.delenv("TENSPEED_CACHE_DIR", raising=False)
    monkeypatch.delenv("TENSPEED_CACHE_MAX_SIZE", raising=False)
    cli.save("(float[n,64] x) => (float[n,64] y) { y = MatMul(x, w) }", w=np.eye(64, dtype=np.float32))


def load(cli, *words):
    return cli("info", "model.onnx", "--report", *words)["report"]["cache"]


def test_an_entry_is_listed_and_cleared(cli, monkeypatch):
    monkeypatch.setenv("TENSPEED_CACHE_DIR", "store")
    assert cli("cache") == {"cache_dir": "store", "bytes": 0, "max_bytes": 10 * 2**30, "entries": []}
    assert cli("cache", "clear") == {"cache_dir": "store", "removed_entries": 0, "removed_bytes": 0}
    assert not (cli.folder / "store").exists()

    path = load(cli)["path"]
    size = (cli.folder / path).stat().st_size
    (entry,) = cli("cache", "list")["entries"]
    assert (entry["path"], entry["bytes"], entry["model"]) == (path, size, "model.onnx")
    assert (entry["version"], entry["precision"]) == (tenspeed.__version__, "fp32")
    assert re.fullmatch(r"20\d\d-\d\d-\d\dT\d\d:\d\d:\d\dZ", entry["last_used"])
    assert re.search(r"Precision +Model\n.*fp32 +model.onnx\n", cli.on_terminal("cache")[1])
    assert cli("cache", "clear") == {"cache_dir": "store", "removed_entries": 1, "removed_bytes": size}
    assert load(cli)["status"] == "miss"


def test_the_command_and_the_module_share_entries(cli):
    load(cli, "--cache-dir", "store")
    opened = session(cli.folder / "model.onnx", config={"tenspeed.cache_dir": str(cli.folder / "store")})
    assert opened.report()["cache"]["status"] == "hit"


def test_only_our_files_are_ever_removed(cli):
    name = "0123456789abcdef" * 2
    for theirs in ("a.tenspeed-entry", name, f"{name}.tenspeed-entry.old", ".tenspeed-notes.tmp", "a.tmp"):
        (cli.folder / theirs).write_bytes(bytes(100_000))
    (cli.folder / f"{name}.tenspeed-entry").symlink_to("model.onnx")
    (cli.folder / f"{name}.tenspeed-note").mkdir()
    before = sorted(os.listdir(cli.folder))
    assert load(cli, "--cache-dir", ".", "--config", "tenspeed.cache_max_size=50K")["status"] == "miss"
    (cli.folder / f"{name[::-1]}.tenspeed-entry").write_bytes(b"damaged")
    (cli.folder / ".tenspeed-12-0.tmp").write_bytes(b"abandoned")
    assert sorted(entry["model"] for entry in cli("cache", "--cache-dir", ".")["entries"]) == ["", "model.onnx"]
    assert cli("cache", "clear", "--cache-dir=.")["removed_entries"] == 2
    assert sorted(os.listdir(cli.folder)) == before


@pytest.mark.parametrize("typed", ["~/store", "a=b", "[x,y]", "with space/"])
def test_the_folder_is_taken_as_typed(cli, monkeypatch, typed):
    monkeypatch.setenv("HOME", str(cli.folder / "home"))
    load(cli, f"--cache-dir={typed}")
    assert len(os.listdir(cli.folder / os.path.expanduser(typed))) == 1
    assert len(cli("cache", "--cache-dir", typed)["entries"]) == 1


@pytest.mark.parametrize(
    ("typed", "size"),
    [("0", 0), ("1234", 1234), ("12B", 12), ("2k", 2048), ("500MB", 500 << 20), ("1.5 GiB", 3 << 29), ("1T", 1 << 40)],
)
def test_sizes(cli, monkeypatch, typed, size):
    monkeypatch.setenv("TENSPEED_CACHE_MAX_SIZE", typed)
    assert cli("cache", "--cache-dir", "store")["max_bytes"] == size


@pytest.mark.parametrize("typed", ["-1", "big", "G", "1X", "1GG", "1iB", "nan", "inf", "1,5G", "99999999T"])
def test_a_bad_size_is_explained(cli, monkeypatch, typed):
    monkeypatch.setenv("TENSPEED_CACHE_MAX_SIZE", typed)
    message = cli.error("cache", "--cache-dir", "store")
    assert message == f"TENSPEED_CACHE_MAX_SIZE must be a size such as 1000000, 500M or 1.5G, got '{typed}'"


def test_mistakes_are_explained(cli):
    assert "TENSPEED_CACHE_DIR" in cli.error("cache", "clear", status=2)
    assert "TENSPEED_CACHE_DIR" in cli.error("cache", "clear", "--cache-dir", "", status=2)
    assert "purge" in cli.error("cache", "purge", "--cache-dir", ".", status=2)
    assert "model.onnx: cannot list the folder" in cli.error("cache", "clear", "--cache-dir", "model.onnx")
