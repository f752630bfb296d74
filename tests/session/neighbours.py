"""Scenarios that need a process to themselves: `python neighbours.py NAME ARGUMENT` prints what it finds as JSON."""

import ctypes
import hashlib
import json
import os
import signal
import sys
import threading
import time
from pathlib import Path

import numpy as np

from bench.models import make_feed
from support import parse, session

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape, np.float32) / np.float32(np.sqrt(np.prod(shape[1:])))


def product_model():
    return parse("(float[n,256] x) => (float[n,256] y) { y = MatMul(x, w) }", w=normal(256, 256))


def thread_ids():
    return set(os.listdir("/proc/self/task"))


def status(name, thread="self"):
    lines = Path(f"/proc/{thread}/status").read_text().splitlines()
    return next(line.split()[1] for line in lines if line.startswith(f"{name}:"))


def start_workers(sessions):
    """Returns the sessions, and the threads that running them started."""
    model, x, before = product_model(), normal(512, 256), thread_ids()
    opened = [session(model, threads=64) for _ in range(sessions)]
    assert thread_ids() == before
    for each in opened:
        each.run(None, {"x": x})
    return opened, thread_ids() - before


def pool(cpus):
    if cpus:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(cpus)])
    opened, workers = start_workers(20)
    return {"threads": opened[0].report()["threads"], "workers": len(workers)}


def idle(_):
    """For each worker, how often it was on a CPU during a pause. A worker that never falls asleep ends in the alarm."""
    _opened, workers = start_workers(1)

    def turns():
        return np.array([int(status(f"{kind}voluntary_ctxt_switches", w)) for w in workers for kind in ("", "non")])

    while any(status("State", worker) != "S" for worker in workers):
        time.sleep(0.01)
    time.sleep(0.05)
    before = turns()
    time.sleep(0.3)
    return {"turns": (turns() - before).tolist(), "states": [status("State", worker) for worker in workers]}


def fork_while_running(_):
    """The exit status of each child, which runs the session that it inherits and a new one."""
    model = product_model().SerializeToString()
    opened, large, small = session(model, threads=64), {"x": normal(256, 256)}, {"x": normal(1, 256)}
    (expected,), stop = opened.run(None, large), threading.Event()

    def keep_running(feed):
        while not stop.is_set():
            opened.run(None, feed)

    threads = [threading.Thread(target=keep_running, args=[feed]) for feed in (large, small)]
    for thread in threads:
        thread.start()
    statuses = []
    for _ in range(20):
        if (child := os.fork()) == 0:
            signal.alarm(60)
            same = all(np.array_equal(each.run(None, large)[0], expected) for each in (opened, session(model)))
            has_workers = len(thread_ids()) > 1 or opened.report()["threads"] == 1
            os._exit(0 if same and has_workers else 1)
        statuses.append(os.waitpid(child, 0)[1])
    stop.set()
    for thread in threads:
        thread.join()
    return statuses


def held_mebibytes():
    """What the process has asked for, on the heap or in mappings. Unlike its resident size, this is exact."""
    fields = ["arena", "ordblks", "smblks", "hblks", "hblkhd", "usmblks", "fsmblks", "uordblks", "fordblks", "keepcost"]
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = type("Heap", (ctypes.Structure,), {"_fields_": [(name, ctypes.c_size_t) for name in fields]})
    return (int(status("VmData")) * 1024 - mallinfo().fordblks) / 2**20


def memory(_):
    """Mebibytes held: after the largest shape and 1,000 others, after 10,000, and after closing."""
    model = parse(
        """(float[1,4,h,w] x) => (float[] y) {
            c = Conv<pads=[1,1,1,1]>(x, filters)  r = Relu(c)  found = NonZero(x)  f = Cast<to=1>(found)
            s = ReduceMean<keepdims=0>(f)  g = GlobalAveragePool(r)  flat = Flatten(g)  p = MatMul(flat, w)
            y = Add(p, s)
        }""",
        filters=normal(16, 4, 3, 3),
        w=normal(16, 1000),
    ).SerializeToString()
    image = np.zeros((1, 4, 1000, 1000), np.float32)
    image[0, 0, ::3] = 1
    session(model, threads=1).run(None, {"x": image[..., :2, :2]})
    start, held = held_mebibytes(), []
    opened = session(model, threads=1)
    opened.run(None, {"x": image})
    for count, index in enumerate(RNG.permutation(10_000), 1):
        opened.run(None, {"x": image[..., : 1 + index // 100, : 1 + index % 100]})
        if count in (1000, 10_000):
            held.append(held_mebibytes() - start)
    del opened
    return [*held, held_mebibytes() - start]


def networks():
    """The layers of the benchmark's models, each large enough to be shared among threads."""
    convolutional = parse(
        """(float[2,3,96,80] images) => (float[] y) {
            a = Conv<pads=[3,3,3,3], strides=[2,2]>(images, stem)  b = Relu(a)
            c = Conv<pads=[1,1,1,1]>(b, square)  d = Add(c, b)  gate = Sigmoid(d)  e = Mul(d, gate)
            f = Conv<pads=[2,2,2,2], group=64>(e, depthwise)  g = HardSwish(f)  h = Conv(g, pointwise)
            i = MaxPool<kernel_shape=[2,2], strides=[2,2]>(h)  j = Resize<mode="nearest">(i, , twice)
            k = Concat<axis=1>(j, e)  l = ConvTranspose<strides=[2,2]>(k, up)  m = InstanceNormalization(l, one, one)
            n = Mul(m, l)  o = GlobalAveragePool(n)  p = Flatten(o)  y = Gemm<transB=1>(p, head)
        }""",
        stem=normal(64, 3, 7, 7),
        square=normal(64, 64, 3, 3),
        depthwise=normal(64, 1, 5, 5),
        pointwise=normal(96, 64, 1, 1),
        up=normal(160, 48, 2, 2),
        head=normal(4000, 48),
        one=np.ones(48, np.float32),
        twice=np.float32([1, 1, 2, 2]),
    )
    transformer = parse(
        """(float[1,197,256] x) => (float[] y, float[] total) {
            n = LayerNormalization(x, one)  q = MatMul(n, wq)  k = MatMul(n, wk)
            q4 = Reshape(q, heads)  k4 = Reshape(k, heads)
            qt = Transpose<perm=[0,2,1,3]>(q4)  kt = Transpose<perm=[0,2,3,1]>(k4)
            s = MatMul(qt, kt)  p = Softmax(s)  a = MatMul(p, qt)  at = Transpose<perm=[0,2,1,3]>(a)
            merged = Reshape(at, rows)  r = Add(merged, x)  u = MatMul(r, wide)  g = Gelu(u)  y = MatMul(g, narrow)
            total = ReduceSum(g)
        }""",
        one=np.ones(256, np.float32),
        wq=normal(256, 256),
        wk=normal(256, 256),
        wide=normal(256, 1024),
        narrow=normal(1024, 256),
        heads=np.array([1, -1, 4, 64]),
        rows=np.array([1, -1, 256]),
    )
    return [convolutional, transformer]


def bits(path):
    """A hash of all outputs, by the number of threads in use."""
    models, hashes = [path] if path else networks(), {}
    for threads in (1, 2, 3, 8):
        digest = hashlib.sha256()
        for model in models:
            opened = session(model, threads=threads)
            for output in opened.run(None, make_feed(opened)):
                assert np.isfinite(output).all() and output.any()
                digest.update(output.tobytes())
        hashes[opened.report()["threads"]] = digest.hexdigest()
    return hashes


if __name__ == "__main__":
    signal.alarm(300)
    print(json.dumps(globals()[sys.argv[1]](sys.argv[2])))
