from pathlib import Path

import numpy as np
from staging import detector, write_config

from support import ROOT, assert_same, call, run_in_ort


def test_a_c99_program_runs_a_stage(build_folder):
    write_config()
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-I", ROOT / "include", "-L", build_folder]
    call("cc", *flags, Path(__file__).with_name("c_face.c"), "-ltenspeed", f"-Wl,-rpath,{build_folder}", "-o", "c_face")
    expected = run_in_ort(detector(), images=np.ones((1, 3, 12, 12), np.float32))[1]
    assert_same(np.float32(call("./c_face").split()), expected.ravel())
