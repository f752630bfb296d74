"""usage: ray_job.py FOLDER   Predicts on a local cluster, kills an actor midway, and saves the rows."""

import os
import signal
import sys
from pathlib import Path

import numpy as np
import ray

from tenspeed.ray import Predictor

folder = Path(sys.argv[1])


class Watched(Predictor):
    def __call__(self, batch):
        rows = super().__call__(batch)
        if 500 in batch["id"] and not (folder / "killed").exists():
            (folder / "killed").write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        report = self.session.report()
        facts = {"process": os.getpid(), "threads": report["threads"], "cache": report["cache"]["status"]}
        return rows | {name: [fact] * len(batch["id"]) for name, fact in facts.items()}


ray.init(address="local", num_cpus=3, include_dashboard=False, _node_ip_address="127.0.0.1")
try:
    features = np.load(folder / "features.npy")
    dataset = ray.data.range(len(features), override_num_blocks=20)
    dataset = dataset.map_batches(lambda batch: batch | {"features": features[batch["id"]]}).materialize()
    predictions = dataset.map_batches(
        Watched,
        fn_constructor_args=[folder / "model.onnx"],
        fn_constructor_kwargs={"columns": {"x": "features"}},
        batch_size=25,
        num_cpus=1,
        compute=ray.data.ActorPoolStrategy(size=2),
    ).take_all()
    np.savez(folder / "rows.npz", **{name: [row[name] for row in predictions] for name in predictions[0]})
finally:
    ray.shutdown()
