"""Programs that were built for ONNX Runtime, with only the library swapped."""

import json
import os
import re
import shutil
import subprocess
import wave
from pathlib import Path

import numpy as np
import onnx
import pytest

from bench.clients import inputs
from support import ROOT, call, relative_l2

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
OUR_HEADERS = ROOT / "include/tenspeed"


@pytest.fixture(scope="module")
def conda(build_folder):
    """The prefix of conda-forge's onnxruntime-cpp."""
    prefix = build_folder.parent / "onnxruntime-cpp"
    if not (prefix / "lib/libonnxruntime.so").exists():
        installer = shutil.which("micromamba") or shutil.which("conda") or pytest.skip("needs micromamba or conda")
        call(installer, "create", "-y", "-p", prefix, "-c", "conda-forge", "onnxruntime-cpp=1.24.2=*cpu")
    return prefix


@pytest.fixture(scope="module")
def headers(conda):
    return conda / "include/onnxruntime/core/session"


def test_every_slot_member_and_constant_is_where_their_header_has_it(headers, tmp_path):
    """One program prints the facts, and is built with each header. Their names are all among ours."""
    theirs = call("c++", "-E", "-P", "-x", "c++", headers / "onnxruntime_c_api.h")
    ours = call("c++", "-E", "-P", "-x", "c++", "-I", ROOT / "include", OUR_HEADERS / "c_api.h")

    def members(header, struct):
        body = re.search(rf"struct {struct} {{(.*?)^}}", header, re.S | re.M)[1]
        body = re.sub(r"(?s)\w+\(\)\s*:.*?\{\}\s*\{\}", "", body)  # a constructor
        return [re.search(r"\(\s*\*\s*(\w+)\)|(\w+)\s*$", part) for part in body.split(";")[:-1]]

    lines = []
    refused = re.findall(r"^TENSPEED_(?:REFUSED|EMPTY)\((\w+)", (OUR_HEADERS / "c_api_slots.h").read_text(), re.M)
    for struct in re.findall(r"struct (Ort\w+) {", ours):
        for name in (found[1] or found[2] for found in members(theirs, struct)):
            signature = '""' if name in refused else f"typeid(decltype({struct}::{name})).name()"
            lines.append(f'std::printf("{struct}.{name} %zu %s\\n", offsetof({struct}, {name}), {signature});')
    slots = sum("OrtApi." in line for line in lines)
    for enumeration in re.findall(r"enum \w+ : int {(.*?)}", ours, re.S):
        names = [name for name in re.findall(r"[A-Za-z]\w+", enumeration) if re.search(rf"\b{name}\b", theirs)]
        lines += [f'std::printf("{name} %d\\n", int({name}));' for name in names]
    includes = '#include <cstddef>\n#include <cstdio>\n#include <typeinfo>\n#include "api.h"\n'
    (tmp_path / "facts.cpp").write_text(includes + "int main() {\n" + "\n".join(lines) + "\n}\n")

    def facts(*flags):
        # In C++14, noexcept is no part of a type.
        call("c++", "-std=c++14", "-I", HERE, *flags, "facts.cpp", "-o", "facts", cwd=tmp_path)
        return call("./facts", cwd=tmp_path).splitlines()

    assert slots > 400
    assert facts("-I", ROOT / "include") == facts("-DTHEIR_HEADER", "-I", headers)


def test_a_c_program_on_their_header(conda, headers, library, folder):
    call("cc", "-DTHEIR_HEADER", "-I", headers, HERE / "tour.c", "-o", folder / "their_tour", "-ldl")
    expected = call("./their_tour", conda / "lib/libonnxruntime.so", cwd=folder)
    assert call("./their_tour", library, cwd=folder) == expected


def test_a_cpp_program_that_was_linked_with_their_library(conda, headers, library, folder):
    link = ["-L", conda / "lib", "-lonnxruntime", "-Wl,--allow-shlib-undefined"]
    call("c++", "-std=c++17", "-I", headers, HERE / "wrapper.cpp", "-o", folder / "wrapper", *link)
    for libraries, maker in [(conda / "lib", "ORT Build Info"), (library.parent, "Tenspeed")]:
        environment = os.environ | {"LD_LIBRARY_PATH": str(libraries)}
        result = subprocess.run("./wrapper", cwd=folder, env=environment, capture_output=True, text=True)
        assert result.stdout == "model -1: 1 18\ncustom -1: -19 -119\ncode 3\n", result.stderr
        assert result.stderr.startswith(maker)


def test_sherpa_onnx_speaks_alike(clients_python, library, tmp_path):
    """Its program looks for the library beside itself, so a copy of it finds only the one that is put there."""
    voice = inputs.piper_voice()
    settings = json.loads(Path(f"{voice}.json").read_text())
    (tmp_path / "tokens.txt").write_text(
        "".join(f"{key} {ids[0]}\n" for key, ids in settings["phoneme_id_map"].items())
    )
    model = onnx.load(voice)
    about = {"model_type": "vits", "comment": "piper", "language": "English", "voice": "en-us", "has_espeak": "1"}
    onnx.helper.set_model_props(model, about | {"n_speakers": "1", "sample_rate": "22050"})
    onnx.save(model, tmp_path / "voice.onnx")
    [sounds] = clients_python.parents[1].glob("lib/*/site-packages/piper/espeak-ng-data")

    def speak(program):
        files = ["--vits-model=voice.onnx", "--vits-tokens=tokens.txt", f"--vits-data-dir={sounds}"]
        no_noise = ["--vits-noise-scale=0", "--vits-noise-scale-w=0"]
        call(program, *files, *no_noise, "--output-filename=speech.wav", inputs.SPEECH, cwd=tmp_path)
        with wave.open(str(tmp_path / "speech.wav")) as file:
            return np.frombuffer(file.readframes(file.getnframes()), np.int16).astype(np.int32)

    original = clients_python.with_name("sherpa-onnx-offline-tts")
    swapped = shutil.copy(original, tmp_path)
    (tmp_path / "libonnxruntime.so").symlink_to(library)
    assert f"{tmp_path}/libonnxruntime.so" in call("ldd", swapped)
    expected, actual = speak(original), speak(swapped)
    assert len(expected) > 22050 and np.abs(expected).max() > 3000
    assert relative_l2(actual, expected) < 1e-3
