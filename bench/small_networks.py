"""Kinds of network that torchvision and timm lack."""

from torch import Tensor, nn


class Tagger(nn.Module):
    """Two bidirectional recurrent layers."""

    def __init__(self, kind: type[nn.LSTM | nn.GRU]) -> None:
        super().__init__()
        self.layers = kind(128, 256, 2, batch_first=True, bidirectional=True)
        self.tags = nn.Linear(512, 17)

    def forward(self, x: Tensor) -> Tensor:
        return self.tags(self.layers(x)[0])


def image_generator() -> nn.Module:
    """As in DCGAN: transposed convolutions from a 4x4 code to a 128x128 picture."""
    layers: list[nn.Module] = []
    for width in (512, 256, 128, 64):
        layers += [nn.ConvTranspose2d(width, width // 2, 4, 2, 1), nn.BatchNorm2d(width // 2), nn.ReLU()]
    return nn.Sequential(*layers, nn.ConvTranspose2d(32, 3, 4, 2, 1), nn.Tanh())


def speech_encoder() -> nn.Module:
    """As in QuartzNet: long one-dimensional depthwise kernels, each before a pointwise layer."""
    layers: list[nn.Module] = [nn.Conv1d(64, 256, 5, 2, 2), nn.ReLU()]
    for taps in (33, 39, 51, 63) * 3:
        layers += [nn.Conv1d(256, 256, taps, padding=taps // 2, groups=256), nn.Conv1d(256, 256, 1), nn.ReLU()]
    return nn.Sequential(*layers)
