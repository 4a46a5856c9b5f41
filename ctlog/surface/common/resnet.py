"""The first three stages of a ResNet, used by the board detector and the cross-camera network.

The attribute names of these modules are keys in stored model files, and must not be renamed.
"""

from collections.abc import Iterator, Sequence
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

# Limits the memory that a corrupt model file can request.
_MAX_WIDTH = 1024
_MAX_DEPTH = 40


def create_conv_bn(
    in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1
) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, kernel_size, stride, kernel_size // 2, bias=False),
        nn.BatchNorm2d(out_channels),
    )


class _BasicBlock(nn.Module):
    """ResNet's basic block, with its parameters in the order of transformers' ResNetModel."""

    def __init__(self, in_channels: int, out_channels: int, stride: int) -> None:
        super().__init__()
        keeps_shape = in_channels == out_channels and stride == 1
        self.shortcut = (
            nn.Identity() if keeps_shape else create_conv_bn(in_channels, out_channels, 1, stride)
        )
        self.first = create_conv_bn(in_channels, out_channels, 3, stride)
        self.second = create_conv_bn(out_channels, out_channels)

    def forward(self, x: Tensor) -> Tensor:
        output: Tensor = self.second(self.first(x).relu_()) + self.shortcut(x)
        return output.relu_()


class ResNetTrunk(nn.Module):
    """`widths` are the channel counts of the stem and each stage, `depths` the blocks per stage."""

    def __init__(self, widths: Sequence[int], depths: Sequence[int]) -> None:
        super().__init__()
        if max(widths) > _MAX_WIDTH or max(depths) > _MAX_DEPTH:
            raise ValueError(f"widths {widths} or depths {depths} are too large")
        self.stem = create_conv_bn(3, widths[0], 7, 2)
        self.stages = nn.ModuleList(
            nn.Sequential(
                _BasicBlock(widths[index], widths[index + 1], 2 if index else 1),
                *(_BasicBlock(widths[index + 1], widths[index + 1], 1) for _ in range(depth - 1)),
            )
            for index, depth in enumerate(depths)
        )

    def iter_stage_outputs(self, x: Tensor) -> Iterator[Tensor]:
        x = functional.max_pool2d(self.stem(x), 3, 2, 1).relu_()
        for stage in self.stages:
            x = stage(x)
            yield x

    def get_conv_bn_pairs(self) -> dict[str, nn.Sequential]:
        return {
            name: module
            for name, module in self.named_modules()
            if isinstance(module, nn.Sequential) and isinstance(module[-1], nn.BatchNorm2d)
        }

    def fuse_batch_norm(self) -> Self:
        """Fuse each batch normalisation into its convolution, in place, for faster inference."""
        self.eval()
        for pair in self.get_conv_bn_pairs().values():
            pair[0] = nn.utils.fuse_conv_bn_eval(*pair)
            del pair[1]
        return self.to(memory_format=torch.channels_last)
