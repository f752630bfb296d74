"""The YOLOv5s detector: a CSP backbone, a feature pyramid run down and up again, and boxes at three scales."""

import torch
from torch import Tensor, nn
from torch.nn import functional

ANCHORS = 3
CLASSES = 80


class ConvUnit(nn.Sequential):
    def __init__(self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> None:
        convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding=(kernel - 1) // 2, bias=False)
        super().__init__(convolution, nn.BatchNorm2d(outputs), nn.SiLU())


class Bottleneck(nn.Module):
    def __init__(self, channels: int, residual: bool) -> None:
        super().__init__()
        self.body = nn.Sequential(ConvUnit(channels, channels), ConvUnit(channels, channels, kernel=3))
        self.residual = residual

    def forward(self, x: Tensor) -> Tensor:
        return x + self.body(x) if self.residual else self.body(x)


class CrossStage(nn.Module):
    """Half of the channels go through the bottlenecks, and half go around them."""

    def __init__(self, inputs: int, outputs: int, depth: int = 1, residual: bool = False) -> None:
        super().__init__()
        half = outputs // 2
        self.through = nn.Sequential(ConvUnit(inputs, half), *(Bottleneck(half, residual) for _ in range(depth)))
        self.around = ConvUnit(inputs, half)
        self.merge = ConvUnit(outputs, outputs)

    def forward(self, *sources: Tensor) -> Tensor:
        x = torch.cat(sources, dim=1) if len(sources) > 1 else sources[0]
        return self.merge(torch.cat((self.through(x), self.around(x)), dim=1))


class PyramidPooling(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.narrow = ConvUnit(channels, channels // 2)
        self.merge = ConvUnit(2 * channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        scales = [self.narrow(x)]
        while len(scales) < 4:
            scales.append(functional.max_pool2d(scales[-1], kernel_size=5, stride=1, padding=2))
        return self.merge(torch.cat(scales, dim=1))


class Boxes(nn.Module):
    """For each cell and anchor: a centre within the cell, a size, an objectness and the classes' scores."""

    def __init__(self, channels: int, stride: int) -> None:
        super().__init__()
        self.predict = nn.Conv2d(channels, ANCHORS * (5 + CLASSES), kernel_size=1)
        self.stride = stride

    def forward(self, x: Tensor) -> Tensor:
        batch, _, height, width = x.shape
        cells = self.predict(x).view(batch, ANCHORS, 5 + CLASSES, height, width).permute(0, 1, 3, 4, 2)
        centre, size, scores = torch.sigmoid(cells).split([2, 2, 1 + CLASSES], dim=-1)
        boxes = ((2 * centre - 0.5) * self.stride, (2 * size).pow(2) * self.stride, scores)
        return torch.cat(boxes, dim=-1).reshape(batch, -1, 5 + CLASSES)


def backbone_stage(channels: int, depth: int) -> nn.Module:
    halve = ConvUnit(channels // 2, channels, kernel=3, stride=2)
    return nn.Sequential(halve, CrossStage(channels, channels, depth, residual=True))


def doubled(x: Tensor) -> Tensor:
    return functional.interpolate(x, scale_factor=2.0, mode="nearest")


class YoloV5s(nn.Module):
    """The number in a name is the stride of that feature map."""

    def __init__(self) -> None:
        super().__init__()
        stem = ConvUnit(3, 32, kernel=6, stride=2)
        self.backbone8 = nn.Sequential(stem, backbone_stage(64, depth=1), backbone_stage(128, depth=2))
        self.backbone16 = backbone_stage(256, depth=3)
        self.backbone32 = nn.Sequential(backbone_stage(512, depth=1), PyramidPooling(512))
        self.lateral32 = ConvUnit(512, 256)
        self.top_down16 = CrossStage(512, 256)
        self.lateral16 = ConvUnit(256, 128)
        self.top_down8 = CrossStage(256, 128)
        self.halve8 = ConvUnit(128, 128, kernel=3, stride=2)
        self.bottom_up16 = CrossStage(256, 256)
        self.halve16 = ConvUnit(256, 256, kernel=3, stride=2)
        self.bottom_up32 = CrossStage(512, 512)
        self.boxes8, self.boxes16, self.boxes32 = Boxes(128, 8), Boxes(256, 16), Boxes(512, 32)

    def forward(self, images: Tensor) -> Tensor:
        features8 = self.backbone8(images)
        features16 = self.backbone16(features8)
        lateral32 = self.lateral32(self.backbone32(features16))
        lateral16 = self.lateral16(self.top_down16(doubled(lateral32), features16))
        out8 = self.top_down8(doubled(lateral16), features8)
        out16 = self.bottom_up16(self.halve8(out8), lateral16)
        out32 = self.bottom_up32(self.halve16(out16), lateral32)
        return torch.cat((self.boxes8(out8), self.boxes16(out16), self.boxes32(out32)), dim=1)
