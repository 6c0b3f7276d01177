"""Paints a planned batch on the device. Nothing here is random or depends on the data's values."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from edgeinspect.core.manifest import PAD_GREY
from edgeinspect.training.augmentation.grafts import MARGIN_PX
from edgeinspect.training.settings import Hyperparameters

CLAHE_TILES = 8
CLAHE_CLIP = 4.0


class Painter:
    def __init__(self, pictures: Tensor, window: tuple[int, int], hyper: Hyperparameters) -> None:
        """`pictures` is uint8 (pictures, channels, height, width)."""
        self._width, self._height = window
        self._crops = pictures.unfold(2, self._height, 1).unfold(3, self._width, 1).permute(0, 2, 3, 1, 4, 5)
        self._hyper = hyper
        self._points = _pixel_centres(self._width, self._height, pictures.device)

    def __call__(self, pieces: Tensor, warp: Tensor, colour: Tensor, tone: Tensor, *graft: Tensor) -> Tensor:
        """(batch, channels, height, width) in 0 to 1, from one step of a Plan."""
        x = self._windows(pieces, warp)
        if self._hyper.copy_paste:
            x *= self._shading(*graft)
        contrast, gamma, sigma, mix = tone[:, :, None, None, None].unbind(1)
        x = (x[:, None] * colour[..., None, None]).sum(2)
        x = torch.lerp(x.mean((1, 2, 3), keepdim=True), x, contrast).clamp_(0, 1)
        if self._hyper.gamma:
            x = x.pow_(gamma)
        # Samples come in random order, so a fixed share of each batch is as good as a random one.
        if equalised := math.ceil(self._hyper.clahe * len(x)):
            x[:equalised] = clahe(x[:equalised])
        if softened := math.ceil(self._hyper.blur * len(x)):
            x[-softened:] = blur(x[-softened:], sigma[-softened:])
        if self._hyper.mixup:
            x = x.lerp_(x.roll(1, 0), mix)
        return x.contiguous(memory_format=torch.channels_last)

    def _windows(self, pieces: Tensor, warp: Tensor) -> Tensor:
        crops = self._crops[pieces[..., 0], pieces[..., 1], pieces[..., 2]].unflatten(1, (2, 2))
        canvas = crops.permute(0, 3, 1, 4, 2, 5).reshape(len(pieces), -1, 2 * self._height, 2 * self._width)
        return self._warped(canvas, warp)

    def _shading(self, piece: Tensor, warp: Tensor, label: Tensor) -> Tensor:
        """The copied defect as a factor on its own surroundings, so that it takes on the host's light. 1 elsewhere."""
        donor = self._warped(self._crops[piece[:, 0], piece[:, 1], piece[:, 2]], warp)
        left, top, right, bottom, _ = label[:, :, None, None, None].unbind(1)
        xs, ys = (self._points[:1, :, 0] + 1) * self._width / 2, (self._points[:, :1, 1] + 1) * self._height / 2
        across = (torch.minimum(xs - left, right - xs) / MARGIN_PX + 1).clamp(0, 1) * (right > 0)
        mask = across * (torch.minimum(ys - top, bottom - ys) / MARGIN_PX + 1).clamp(0, 1)
        rim = mask * (1 - mask)
        surroundings = (donor * rim).sum((2, 3), keepdim=True) / (rim.sum((2, 3), keepdim=True) + 1e-6)
        return 1 + mask * ((donor + 0.01) / (surroundings + 0.01) - 1)

    def _warped(self, canvas: Tensor, warp: Tensor) -> Tensor:
        across, down, offset = warp[:, None, None].unbind(-1)
        grid = self._points[:1, :, :1] * across + (self._points[:, :1, 1:] * down + offset)
        # Measured from grey, what lies beyond the canvas comes out as the letterbox's padding.
        return F.grid_sample(canvas - float(PAD_GREY), grid, align_corners=False).add_(PAD_GREY).div_(255)


def blur(x: Tensor, sigma: Tensor) -> Tensor:
    """Gaussian, seven taps, with a sigma for each sample."""
    batch, channels = x.shape[:2]
    taps = (-(torch.arange(-3, 4, device=x.device) / sigma).square() / 2).softmax(-1).repeat_interleave(channels, 0)
    planes = F.pad(x, (3, 3, 3, 3), mode="replicate").flatten(0, 1)[None]
    for kernel in (taps, taps.transpose(2, 3)):
        planes = F.conv2d(planes, kernel, groups=batch * channels)
    return planes.reshape(x.shape)


def clahe(x: Tensor) -> Tensor:
    """Contrast-limited adaptive histogram equalisation of the brightness. Sides are multiples of CLAHE_TILES."""
    batch, _, height, width = x.shape
    brightness = x.mean(1)
    levels = (brightness * 255).round()
    tiles = levels.long().reshape(batch, CLAHE_TILES, height // CLAHE_TILES, CLAHE_TILES, -1).transpose(2, 3).flatten(3)
    shares = x.new_zeros(batch, CLAHE_TILES, CLAHE_TILES, 256).scatter_add_(3, tiles, x.new_ones(tiles.shape))
    clipped = (shares / tiles.shape[3]).clamp(max=CLAHE_CLIP / 256)
    curves = (clipped + (1 - clipped.sum(3, keepdim=True)) / 256).cumsum(3)
    # Sampling the curves as a volume blends those of the four nearest tiles.
    places = _pixel_centres(width, height, x.device).expand(batch, -1, -1, -1)
    grid = torch.cat((((levels + 0.5) / 128 - 1)[..., None], places), -1)
    equalised = F.grid_sample(curves[:, None], grid[:, None], padding_mode="border", align_corners=False)[:, 0]
    return (x + equalised - brightness[:, None]).clamp(0, 1)


def _pixel_centres(width: int, height: int, device: torch.device) -> Tensor:
    """(height, width, 2): x and y from -1 to 1."""
    xs, ys = ((torch.arange(side, device=device) + 0.5) * 2 / side - 1 for side in (width, height))
    return torch.stack(torch.meshgrid(xs, ys, indexing="xy"), -1)
