"""VGG-16 (Simonyan and Zisserman, 2014), at any width, and a compact form for small images."""

import torch
from torch import Tensor, nn

# The channels of each convolution, as multiples of the width. Each block ends by pooling.
_BLOCKS = ((1, 1), (2, 2), (4, 4, 4), (8, 8, 8), (8, 8, 8))
_DENSE_WIDTHS = 64
_POOLED_SIDE = 7
_NORM_MOMENTUM = 0.3  # the running statistics must keep up with a short run
_RANDOM_SHARE = 0.3  # of a compact network's start, beside the identity
_VARIANCE_FLOOR = 5e-4  # of whitening, for inputs whose mean square is 1


class _Head(nn.Linear):
    """Its scores are halved, so that it can share the high rate of the normalisations."""

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features) / 2


def vgg16(sample: Tensor, classes: int, *, width: int = 64, compact: bool = False) -> nn.Module:
    """The defaults are the standard network.

    Args:
        sample: Some training inputs, `(n, channels, height, width)`.
        classes: The number of outputs.
        width: The channels of the first block.
        compact: Keep the 13 convolutions, but normalise each by batch, and put one dense layer in
            the place of three. On grey images the first convolution is not learned, but whitens the
            sample. Such a network learns in two or three epochs.
    """
    layers: list[nn.Module] = []
    channels = sample.shape[1]
    for block in _BLOCKS:
        for number, multiple in enumerate(block, 1):
            is_first, outputs = not layers, multiple * width
            convolution = nn.Conv2d(channels, outputs, kernel_size=3, padding=1, bias=not compact)
            layers.append(_started(convolution, near_identity=compact and not is_first))
            pooling = [nn.MaxPool2d(2)] if number == len(block) else []
            if compact:  # pooling first leaves a quarter as much to normalise
                norm = nn.BatchNorm2d(outputs, momentum=_NORM_MOMENTUM)
                layers += [*pooling, norm, nn.ReLU(inplace=True)]
            else:
                layers += [nn.ReLU(inplace=True), *pooling]
            channels = outputs

    if compact:
        layers += [nn.AdaptiveMaxPool2d(1), nn.Flatten(), _Head(channels, classes)]
        if sample.shape[1] == 1:
            layers[:2] = _whitening(sample, width), nn.Identity()
        return nn.Sequential(*layers)
    layers += [nn.AdaptiveAvgPool2d(_POOLED_SIDE), nn.Flatten()]
    hidden = _DENSE_WIDTHS * width
    for inputs in (channels * _POOLED_SIDE**2, hidden):
        layers += [_started(nn.Linear(inputs, hidden)), nn.ReLU(inplace=True), nn.Dropout()]
    layers.append(_started(nn.Linear(hidden, classes), nonlinearity="linear"))
    return nn.Sequential(*layers)


def _whitening(sample: Tensor, outputs: int) -> nn.Module:
    """The principal components of 3x3 patches, each with both signs since a ReLU follows."""
    patches = nn.functional.unfold(sample.cpu(), 3).transpose(1, 2).flatten(0, 1)
    variances, components = torch.linalg.eigh(patches.T @ patches / len(patches))
    filters = (components / (variances + _VARIANCE_FLOOR).sqrt()).T.flip(0)
    signed = torch.stack([filters, -filters], dim=1).view(-1, 1, 3, 3)
    layer = nn.Conv2d(1, outputs, kernel_size=3, padding=1, bias=False).requires_grad_(False)
    layer.weight.copy_(signed[torch.arange(outputs) % len(signed)])
    return layer


@torch.no_grad()
def _started(
    layer: nn.Conv2d | nn.Linear, nonlinearity: str = "relu", near_identity: bool = False
) -> nn.Module:
    """So deep a network only learns from a start that keeps the signal's size."""
    nn.init.kaiming_normal_(layer.weight, nonlinearity=nonlinearity)  # type: ignore[arg-type]
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    if near_identity:
        identity = nn.init.dirac_(torch.empty_like(layer.weight))
        layer.weight.mul_(_RANDOM_SHARE).add_(identity)
    return layer
