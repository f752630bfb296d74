"""Writes timm's ResNet-18, trained on ImageNet, and the names of its classes, for the demo page."""

import argparse
import json
import warnings
from pathlib import Path


def export(folder: Path) -> None:
    import timm
    import torch
    from timm.data import ImageNetInfo

    folder.mkdir(parents=True, exist_ok=True)
    classes = ImageNetInfo()
    labels = [classes.index_to_description(i).split(",")[0] for i in range(classes.num_classes())]
    (folder / "labels.json").write_text(json.dumps(labels))

    network = timm.create_model("resnet18.a1_in1k", pretrained=True)
    unfinished = folder / "model.part"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of the exporter that needs no further package
        torch.onnx.export(
            torch.nn.Sequential(network, torch.nn.Softmax(1)).eval(),
            (torch.zeros(1, 3, 224, 224),),
            unfinished,
            input_names=["image"],
            output_names=["probabilities"],
            dynamo=False,
        )
    unfinished.rename(folder / "model.onnx")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    target = parser.parse_args().folder
    if not (target / "model.onnx").exists():
        export(target)
