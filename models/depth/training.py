"""Train the `builtin` head on RGB-D pairs.

The backbone is frozen, so each augmented view passes through it once and its tokens are kept.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from configs.settings import DepthTraining
from models.depth.builtin import LAYERS, DepthHead
from models.depth.estimator import prepare
from models.depth.people import Cutout, paste_person
from models.images import resize
from models.networks.dinov2 import PATCH, Dinov2
from models.runtime import Runtime

Pair = tuple[np.ndarray, np.ndarray]  # uint8 RGB, and depth in metres with 0 where unknown


@dataclass(frozen=True)
class View:
    tokens: Tensor
    image: Tensor
    depth: Tensor


def augment(pair: Pair, shape: tuple[int, int], rng: np.random.Generator) -> Pair:
    """A random crop, mirrored half the time. Zooming in brings the scene nearer by as much."""
    kept = rng.uniform(0.8, 0.96) if rng.random() < 0.6 else 1.0
    top, left = rng.uniform(0.2, 0.8, 2) * (1 - kept)
    step = rng.choice([-1, 1])

    def crop(image: np.ndarray) -> np.ndarray:
        height, width = image.shape[:2]
        scale = kept * width / shape[1], kept * height / shape[0]
        origin = left * width + scale[0] / 2 - 0.5, top * height + scale[1] / 2 - 0.5
        source = np.array([[scale[0], 0, origin[0]], [0, scale[1], origin[1]]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        warped = cv2.warpAffine(image, source, shape[::-1], None, flags, cv2.BORDER_REPLICATE)
        return np.ascontiguousarray(warped[:, ::step])

    rgb, depth = pair
    known = crop((depth > 0).astype(np.float32)) > 0.999
    return crop(rgb), (crop(depth) * known * kept).astype(np.float32)


def degrade(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Vary exposure and colour, and sometimes blur, as web video does."""
    levels = np.arange(256)[:, None] / 255
    curve = levels ** rng.uniform(0.8, 1.3) * rng.uniform(0.8, 1.15) * rng.uniform(0.93, 1.07, 3)
    rgb = cv2.LUT(rgb, (255 * curve.clip(0, 1)).astype(np.uint8)[:, None])
    if rng.random() < 0.35:
        factor = rng.uniform(0.4, 0.8)
        rgb = resize(resize(rgb, tuple(round(side * factor) for side in rgb.shape[:2])), rgb.shape)
    return rgb


def make_views(
    pairs: Sequence[Pair],
    people: Sequence[Cutout],
    backbone: Dinov2,
    shape: tuple[int, int],
    settings: DepthTraining,
    seed: int,
    runtime: Runtime,
) -> Iterator[View]:
    """`settings.views` views of each pair, resized to `shape`."""

    def make(index: int) -> View:
        rng = np.random.default_rng([seed, index])
        pair = pairs[index % len(pairs)]
        return _make_view(pair, people, backbone, shape, settings.people_share, rng)

    with runtime.pool() as pool:
        yield from pool.map(make, range(settings.views * len(pairs)))


@torch.no_grad()
def _make_view(
    pair: Pair,
    people: Sequence[Cutout],
    backbone: Dinov2,
    shape: tuple[int, int],
    people_share: float,
    rng: np.random.Generator,
) -> View:
    rgb, depth = augment(pair, shape, rng)
    if people and rng.random() < people_share:
        for _ in range(rng.choice([1, 1, 2, 3])):
            rgb, depth = paste_person(rgb, depth, people, rng)
    image = prepare(torch.from_numpy(degrade(rgb, rng))[None], shape)
    tokens = backbone(image.to(backbone.positions.device), LAYERS)
    output_shape = tuple(8 * side // PATCH for side in shape)
    target = functional.interpolate(
        torch.from_numpy(depth)[None, None], output_shape, mode="nearest-exact"
    )
    return View(tokens[0].half().cpu(), image[0].half(), target[0, 0])


def depth_loss(log_depth: Tensor, truth: Tensor) -> Tensor:
    """The absolute error of log depth, plus that of its gradients at three scales.

    Outlines count extra: they are few pixels, and they are what shows a pose.
    """
    known = (truth > 0).float()
    target = truth.clamp(min=1e-3).log()
    error = log_depth - target
    loss = _masked_mean(error.abs(), known)
    for step in (1, 3, 9):
        for axis in (1, 2):
            length = truth.shape[axis] - step
            (error0, target0, known0), (error1, target1, known1) = (
                [maps.narrow(axis, start, length) for maps in (error, target, known)]
                for start in (0, step)
            )
            weight = 1 + 2 * ((target1 - target0).abs() > 0.1)
            loss = loss + _masked_mean(weight * (error1 - error0).abs(), known0 * known1) / 2
    return loss


def _masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum().clamp(min=1)


def train_head(
    views: Sequence[View],
    settings: DepthTraining,
    *,
    seed: int,
    device: torch.device,
    on_step: Callable[[], None],
) -> DepthHead:
    torch.manual_seed(seed)
    head = DepthHead().to(device).train()
    batches = [
        batch.tolist()
        for _ in range(settings.epochs)
        for batch in torch.randperm(len(views)).split(settings.batch_size)
    ]
    optimizer = torch.optim.AdamW(head.parameters(), weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, settings.learning_rate, total_steps=len(batches) + 1, pct_start=0.08
    )
    for batch in batches:
        tokens, images, truth = (
            torch.stack([getattr(views[index], field) for index in batch]).to(device).float()
            for field in ("tokens", "image", "depth")
        )
        loss = depth_loss(head(tokens, images), truth)
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        schedule.step()
        on_step()
    return head.eval()
