"""Runs program/tasks.js in Node or Chromium, and converts NumPy's arrays for it."""

import base64
import json
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes  # noqa: F401  (NumPy learns its types' names)
import numpy as np

from bench.web.browser import serving
from support import call

MOST_SECONDS = 900


@dataclass(frozen=True)
class Place:
    host: str  # "node", "page" or "worker"
    isolated: bool = True
    proxy: bool = False


PLACES = {
    "node": Place("node"),
    "page": Place("page", isolated=False),
    "isolated_page": Place("page"),
    "worker": Place("worker", isolated=False),
    "isolated_worker": Place("worker"),
    "proxy": Place("page", proxy=True),
}


@dataclass
class Program:
    """A project that has installed the package."""

    folder: Path
    browser: object

    def perform(self, place, task, wasm=None, **job):
        job = json.dumps({"task": task, "wasm": {"numThreads": 2, "proxy": place.proxy, **(wasm or {})}, **job})
        if place.host == "node":
            return json.loads(call("node", "node.js", input=job, cwd=self.folder, timeout=MOST_SECONDS))
        with serving({"/": self.folder}, place.isolated) as url, self.browser.new_page() as page:
            page.goto(url)
            assert page.evaluate("crossOriginIsolated") == place.isolated
            handle = page.wait_for_function(
                f"job => in{place.host.title()}(JSON.parse(job)).then(JSON.stringify)",
                arg=job,
                timeout=1000 * MOST_SECONDS,
            )
            return json.loads(handle.json_value())


ARRAYS = {
    **{name: f"{name.title()}Array" for name in ("float32", "float64", "int8", "int16", "int32")},
    **{name: f"{name.title()}Array" for name in ("uint8", "uint16", "uint32")},
    **{"int64": "BigInt64Array", "uint64": "BigUint64Array", "float16": "Uint16Array", "bfloat16": "Uint16Array"},
    **{"bool": "Uint8Array", "int4": "Int8Array", "uint4": "Uint8Array"},
}


def to_base64(data):
    return base64.b64encode(data).decode()


def has_array_type(value):
    return isinstance(value, np.ndarray) and (value.dtype.name in ARRAYS or value.dtype.kind in "OU")


def encode(name, array):
    tensor = {"name": name, "dims": array.shape}
    if array.dtype.kind in "OU":
        return tensor | {"type": "string", "data": array.ravel().tolist()}
    data = np.frombuffer(array.tobytes(), np.uint8)
    if array.dtype.name.endswith("int4"):
        halves = np.pad(data & 15, (0, data.size % 2))
        data = halves[::2] | halves[1::2] << 4
    return tensor | {"type": array.dtype.name, "array": ARRAYS[array.dtype.name], "data": to_base64(data.tobytes())}


def decode(value):
    if not isinstance(value, dict):
        return value and [decode(item) for item in value]
    if value["type"] == "string":
        return np.array(value["data"], object).reshape(value["dims"])
    data = np.frombuffer(base64.b64decode(value["data"]), np.uint8)
    if value["type"].endswith("int4"):
        data = np.stack([data & 15, data >> 4], 1).ravel()[: np.prod(value["dims"], dtype=int)]
    return data.view(value["type"]).reshape(value["dims"])


def case(model, feed, **options):
    """The model is a ModelProto, or the name of a file in the program's folder."""
    source = {"file": model} if isinstance(model, str) else {"model": to_base64(model.SerializeToString())}
    return source | {"options": options, "feeds": [encode(name, array) for name, array in feed.items()]}


def outputs_of(answer):
    assert "error" not in answer, answer["error"]
    return decode(answer["outputs"])
