"""Networks of the wide benchmark that no installed package has, written from their papers."""

from itertools import pairwise
from typing import Any

import torch
from torch import nn
from torch.nn import functional


def conv_block(inputs: int, outputs: int, activation: Any, size: int = 3, stride: int = 1) -> Any:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), activation())


def silu_block(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> Any:
    return conv_block(inputs, outputs, nn.SiLU, size, stride)


def relu_pair(inputs: int, outputs: int) -> Any:
    return nn.Sequential(
        conv_block(inputs, outputs, nn.ReLU), conv_block(outputs, outputs, nn.ReLU)
    )


class PartialStage(nn.Module):  # type: ignore[misc]
    """Half of the channels go through residual blocks, and every result on the way is kept."""

    def __init__(self, inputs: int, outputs: int, depth: int = 1) -> None:
        super().__init__()
        half = outputs // 2
        self.enter = silu_block(inputs, outputs, 1)
        self.blocks = nn.ModuleList(
            nn.Sequential(silu_block(half, half), silu_block(half, half)) for _ in range(depth)
        )
        self.leave = silu_block((2 + depth) * half, outputs, 1)

    def forward(self, x: Any) -> Any:
        x = self.enter(x)
        parts = list(x.split(self.enter[0].out_channels // 2, 1))
        for block in self.blocks:
            parts.append(parts[-1] + block(parts[-1]))
        return self.leave(torch.cat(parts, 1))


class Yolo(nn.Module):  # type: ignore[misc]
    """A detector of the size and form of YOLOv8n. A box's sides are expectations over bins."""

    BINS, CLASSES = 16, 80

    def __init__(self) -> None:
        super().__init__()
        self.stem = silu_block(3, 16, stride=2)
        self.stages = nn.ModuleList(
            nn.Sequential(
                silu_block(width // 2, width, stride=2), PartialStage(width, width, depth)
            )
            for width, depth in ((32, 1), (64, 2), (128, 2), (256, 1))
        )
        self.squeeze, self.gather = silu_block(256, 128, 1), silu_block(512, 256, 1)
        self.up = nn.ModuleList([PartialStage(384, 128), PartialStage(192, 64)])
        self.shrink = nn.ModuleList(silu_block(width, width, stride=2) for width in (64, 128))
        self.down = nn.ModuleList([PartialStage(192, 128), PartialStage(384, 256)])
        self.boxes, self.classes = (
            nn.ModuleList(
                nn.Sequential(silu_block(width, n), silu_block(n, n), nn.Conv2d(n, n, 1))
                for width in (64, 128, 256)
            )
            for n in (4 * self.BINS, self.CLASSES)
        )
        self.expectation = nn.Conv2d(self.BINS, 1, 1, bias=False)

    def pyramid(self, x: Any) -> list[Any]:
        maps = [self.stem(x)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        pooled = [self.squeeze(maps.pop())]
        for _ in range(3):
            pooled.append(functional.max_pool2d(pooled[-1], 5, 1, 2))
        coarse_first = [self.gather(torch.cat(pooled, 1))]
        for stage in self.up:
            larger = functional.interpolate(coarse_first[-1], scale_factor=2.0)
            coarse_first.append(stage(torch.cat([larger, maps.pop()], 1)))
        levels = [coarse_first.pop()]
        for shrink, stage in zip(self.shrink, self.down, strict=True):
            levels.append(stage(torch.cat([shrink(levels[-1]), coarse_first.pop()], 1)))
        return levels

    def forward(self, x: Any) -> Any:
        heads = zip(self.pyramid(x), self.boxes, self.classes, strict=True)
        cells = [torch.cat([box(level), kind(level)], 1).flatten(2) for level, box, kind in heads]
        bins, scores = torch.cat(cells, 2).split([4 * self.BINS, self.CLASSES], 1)
        shares = bins.reshape(x.shape[0], 4, self.BINS, -1).transpose(1, 2).softmax(1)
        return torch.cat([self.expectation(shares).flatten(1, 2), scores.sigmoid()], 1)


class UNet(nn.Module):  # type: ignore[misc]
    def __init__(self, widths: tuple[int, ...] = (16, 32, 64, 128, 256)) -> None:
        super().__init__()
        self.down = nn.ModuleList(relu_pair(a, b) for a, b in pairwise((3, *widths)))
        steps = list(pairwise(reversed(widths)))
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(a, b, 2, 2) for a, b in steps)
        self.up = nn.ModuleList(relu_pair(a, b) for a, b in steps)
        self.head = nn.Conv2d(widths[0], 4, 1)

    def forward(self, x: Any) -> Any:
        skips = [self.down[0](x)]
        for block in self.down[1:]:
            skips.append(block(functional.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for enlarge, block in zip(self.enlarge, self.up, strict=True):
            x = block(torch.cat([skips.pop(), enlarge(x)], 1))
        return self.head(x)


class Crnn(nn.Module):  # type: ignore[misc]
    """Detects sound events in a spectrogram of 64 bands."""

    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(
            *(
                nn.Sequential(conv_block(a, b, nn.ReLU), nn.AvgPool2d((2, 2 if b <= 64 else 1)))
                for a, b in pairwise((1, 32, 64, 128, 128))
            )
        )
        self.recurrent = nn.GRU(4 * 128, 128, 2, batch_first=True, bidirectional=True)
        self.head = nn.Linear(256, 10)

    def forward(self, x: Any) -> Any:
        frames = self.features(x.unsqueeze(1)).flatten(1, 2).transpose(1, 2)
        return self.head(self.recurrent(frames)[0])
