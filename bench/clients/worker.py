"""usage: worker PROGRAM FOLDER RESULT.npz   Saves the program's result, then times its work once for each line read."""

import os
import sys
import time
from pathlib import Path

import numpy as np

from bench.clients.programs import PROGRAMS


def main(name: str, folder: str, result: str) -> None:
    # Clients print, so the answers get a channel of their own.
    with open(os.dup(1), "w", buffering=1) as answers:
        os.dup2(2, 1)
        work = PROGRAMS[name](Path(folder))
        np.savez(result, **work())
        is_peer_loaded = "onnxruntime_pybind11_state" in Path("/proc/self/maps").read_text()
        print("onnxruntime" if is_peer_loaded else "tenspeed", file=answers)
        for _ in sys.stdin:
            start = time.perf_counter()
            work()
            print(time.perf_counter() - start, file=answers)


if __name__ == "__main__":
    main(*sys.argv[1:])
