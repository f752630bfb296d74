"""Whatever happens to the cache, `load` finds the right answer."""

import fcntl
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from caching import X, answer, entries, layer, let_files_age, load, save_layer, start_loading, temporaries

from support import assert_same, session


@pytest.fixture
def model(tmp_path):
    path = save_layer(tmp_path / "model.onnx")
    let_files_age()
    return path


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "cache"


def flip(path, position):
    data = bytearray(path.read_bytes())
    data[position] ^= 0x40
    path.write_bytes(data)


@pytest.mark.parametrize("length", [0, 7, 4096, -1])
def test_an_entry_that_is_cut_short_is_rebuilt(model, folder, length):
    entry = Path(load(model, folder)["path"])
    entry.write_bytes(entry.read_bytes()[:length])
    outcome = load(model, folder)
    assert outcome["status"] == "miss" and "cut short" in outcome["reason"]
    assert load(model, folder)["status"] == "hit"


def test_an_entry_with_a_wrong_bit_anywhere_is_rebuilt(model, folder):
    entry = Path(load(model, folder)["path"])
    for position in [3, 500_003, *range(-1, -100, -7), -200, -400]:
        flip(entry, position)
        assert load(model, folder)["status"] == "miss", position
    assert load(model, folder)["status"] == "hit"


def test_an_entry_made_for_something_else_is_rebuilt(model, folder):
    entry = load(model, folder)["path"]
    shutil.copy2(load(layer(1), folder, 1)["path"], entry)
    outcome = load(model, folder)
    assert outcome["status"] == "miss" and "another model, build or processor" in outcome["reason"]


@pytest.mark.parametrize("copy", [shutil.copy, shutil.copy2])
def test_a_copy_of_the_cache_works_with_or_without_its_times(tmp_path, model, folder, copy):
    load(model, folder)
    assert load(model, shutil.copytree(folder, tmp_path / "copy", copy_function=copy))["status"] == "hit"


@pytest.mark.parametrize("damage", [lambda note: flip(note, 10), lambda note: note.write_bytes(b""), Path.unlink])
def test_a_damaged_note_costs_only_time(model, folder, damage):
    load(model, folder)
    (note,) = folder.glob("*.tenspeed-note")
    damage(note)
    assert load(model, folder)["status"] == "hit"


def test_a_session_outlives_its_entry_and_its_model(model, folder):
    load(model, folder)
    opened = session(model, config={"tenspeed.cache_dir": str(folder)})
    shutil.rmtree(folder)
    model.write_bytes(b"")
    assert_same(opened.run(None, {"x": X})[0], answer())


LIMIT_FILES = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))"


def test_a_disk_that_fills_up_is_left_clean(model, folder):
    assert start_loading(model, folder, LIMIT_FILES).communicate()[0] == "failed\n"
    assert entries(folder) == temporaries(folder) == []


def test_a_writer_that_is_killed_leaves_no_entry_and_the_next_cleans_up(model, folder):
    die_there = "resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); signal.signal(signal.SIGXFSZ, signal.SIG_DFL)"
    writer = start_loading(model, folder, f"import signal; {LIMIT_FILES}; {die_there}")
    writer.communicate()
    assert writer.returncode == -signal.SIGXFSZ
    assert (len(entries(folder)), len(temporaries(folder))) == (0, 1)
    assert load(model, folder)["status"] == "miss"
    assert (len(entries(folder)), len(temporaries(folder))) == (1, 0)


def test_the_file_of_a_living_writer_is_left_alone(model, folder):
    folder.mkdir()
    with (folder / ".tenspeed-1-0.tmp").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        load(model, folder)
        assert len(temporaries(folder)) == 1


def test_processes_that_race_leave_one_good_entry(model, folder):
    writers = [start_loading(model, folder, "print(flush=True); input()") for _ in range(3)]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        print(file=writer.stdin, flush=True)
    assert {writer.communicate()[0] for writer in writers} <= {"miss\n", "hit\n"}
    assert (len(entries(folder)), temporaries(folder), load(model, folder)["status"]) == (1, [], "hit")


def test_threads_may_write_read_and_evict_at_once(folder):
    models = [layer(seed).SerializeToString() for seed in range(3)]
    bound = {"tenspeed.cache_max_size": "2.5M"}
    with ThreadPoolExecutor(4) as pool:
        outcomes = list(pool.map(lambda turn: load(models[turn % 3], folder, turn % 3, bound), range(36)))
    assert {outcome["status"] for outcome in outcomes} <= {"miss", "hit"}
    assert len(entries(folder)) <= 2 and temporaries(folder) == []


@pytest.mark.parametrize("below", ["", "below"])
def test_a_folder_that_cannot_be_made_is_reported(model, below):
    outcome = load(model, model / below)
    assert outcome["status"] == "failed" and "cannot make the folder" in outcome["reason"]


def test_a_folder_in_the_place_of_an_entry_is_left_alone(model, folder):
    entry = load(model, folder)["path"]
    os.unlink(entry)
    os.mkdir(entry)
    assert load(model, folder)["status"] == "failed"
    assert os.path.isdir(entry)


def test_a_cache_that_cannot_be_written_still_gives_hits(tmp_path, model, folder):
    load(model, folder)
    before = sorted(folder.iterdir())
    copy = shutil.copy(model, tmp_path / "copy.onnx")
    let_files_age()
    no_writes = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))"
    assert start_loading(copy, folder, no_writes).communicate()[0] == "hit\n"
    assert sorted(folder.iterdir()) == before


def test_a_bad_model_fails_as_it_does_without_a_cache(model, folder):
    model.write_bytes(model.read_bytes()[:-1000])
    messages = []
    for where in ("", folder):
        with pytest.raises(Exception) as error:
            load(model, where)
        messages.append((error.type, str(error.value)))
    assert messages[0] == messages[1] and entries(folder) == []
