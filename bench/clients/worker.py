"""usage: worker PROGRAM FOLDER RESULT.npz THREADS

Saves the program's result, then times its work once for each line that it reads.
"""

import os
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from bench.clients.programs import PROGRAMS


def _limit_threads(count: int) -> None:
    """Not every client has a setting for it."""
    os.environ.update(OMP_NUM_THREADS=str(count), RAYON_NUM_THREADS=str(count))
    import onnxruntime

    load = onnxruntime.InferenceSession.__init__

    def load_limited(session: Any, model: Any, sess_options: Any = None, *others: Any, **keywords: Any) -> None:
        options = sess_options or onnxruntime.SessionOptions()
        options.intra_op_num_threads = min(options.intra_op_num_threads or count, count)
        load(session, model, options, *others, **keywords)

    onnxruntime.InferenceSession.__init__ = load_limited


def main(name: str, folder: str, result: str, threads: str) -> None:
    if int(threads):
        _limit_threads(int(threads))
    # Processor time suits one thread, and leaves out the machine's other work.
    clock = time.process_time if int(threads) == 1 else time.perf_counter
    # Clients print, so the answers get a channel of their own.
    with open(os.dup(1), "w", buffering=1) as answers:
        os.dup2(2, 1)
        work = PROGRAMS[name](Path(folder))
        np.savez(result, **work())
        is_peer_loaded = "onnxruntime_pybind11_state" in Path("/proc/self/maps").read_text()
        print("onnxruntime" if is_peer_loaded else "tenspeed", file=answers)
        for _ in sys.stdin:
            start = clock()
            work()
            print(clock() - start, file=answers)


if __name__ == "__main__":
    main(*sys.argv[1:])
