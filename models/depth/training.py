"""Train a head on RGB-D pairs.

The backbone is frozen, so each augmented view passes through it once and the result is kept.
"""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from configs.settings import DepthTraining
from models.depth.estimator import prepare
from models.depth.head import Features, Head, widened
from models.depth.people import Cutout, paste_person
from models.gpus import without_tf32
from models.images import resize
from models.rows import Arrays
from models.runtime import Runtime
from models.tensors import optimizer_arrays, restore_optimizer, to_arrays, to_tensors

# A pair holds uint8 RGB, and depth in metres with 0 where it is unknown.
type Pair = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class View:
    features: Features
    image: Tensor
    depth: Tensor


def augment(pair: Pair, shape: tuple[int, int], rng: np.random.Generator) -> Pair:
    """Return a random crop, mirrored half the time. Zooming in scales the depth down to match."""
    crop_fraction = rng.uniform(0.8, 0.96) if rng.random() < 0.6 else 1.0
    top, left = rng.uniform(0.2, 0.8, 2) * (1 - crop_fraction)
    step = rng.choice([-1, 1])

    def crop(image: np.ndarray) -> np.ndarray:
        height, width = image.shape[:2]
        scale = crop_fraction * width / shape[1], crop_fraction * height / shape[0]
        origin = left * width + scale[0] / 2 - 0.5, top * height + scale[1] / 2 - 0.5
        source = np.array([[scale[0], 0, origin[0]], [0, scale[1], origin[1]]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        warped = cv2.warpAffine(image, source, shape[::-1], None, flags, cv2.BORDER_REPLICATE)
        return np.ascontiguousarray(warped[:, ::step])

    rgb, depth = pair
    known = crop((depth > 0).astype(np.float32)) > 0.999
    return crop(rgb), (crop(depth) * known * crop_fraction).astype(np.float32)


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
    extract_features: Callable[[Tensor], Features],
    shape: tuple[int, int],
    settings: DepthTraining,
    seed: int,
    runtime: Runtime,
) -> Iterator[View]:
    """Yield `settings.views` augmented views of each pair, resized to `shape`."""

    @torch.no_grad()
    def make(index: int) -> View:
        rng = np.random.default_rng([seed, index])
        rgb, depth = augment(pairs[index % len(pairs)], shape, rng)
        if people and rng.random() < settings.people_share:
            for _ in range(rng.choice([1, 1, 2, 3])):
                rgb, depth = paste_person(rgb, depth, people, rng)
        image = prepare(torch.from_numpy(degrade(rgb, rng))[None], shape)
        features = [each[0].cpu() for each in extract_features(image.to(runtime.device))]
        stored = tuple(each.half() if each.is_floating_point() else each for each in features)
        return View(stored, image[0].half(), torch.from_numpy(depth))

    with runtime.pool() as pool:
        yield from pool.map(make, range(settings.views * len(pairs)))


def _channels_last(maps: Tensor) -> Tensor:
    """Return `maps` as channels-last, in which narrow convolutions run twice as fast."""
    return maps.contiguous(memory_format=torch.channels_last) if maps.ndim == 4 else maps


class HeadTrainer:
    """Trains a head by AdamW, a batch at a time. Seed torch first: it orders the batches."""

    def __init__(
        self, head: Head, views: Sequence[View], settings: DepthTraining, device: torch.device
    ) -> None:
        self.head, self.views, self.device = head, views, device
        for weights in head.to(device).train().parameters():
            weights.data = _channels_last(weights)
        self.batches = [
            batch.tolist()
            for _ in range(settings.epochs)
            for batch in torch.randperm(len(views)).split(settings.batch_size)
        ]
        self.optimizer = torch.optim.AdamW(head.parameters(), weight_decay=0.1, fused=True)
        self.schedule = torch.optim.lr_scheduler.OneCycleLR(
            self.optimizer,
            settings.learning_rate,
            total_steps=len(self.batches) + 1,
            pct_start=0.08,
        )
        self.done = 0

    @without_tf32()
    def step(self) -> None:
        views = [self.views[index] for index in self.batches[self.done]]
        columns = zip(*((view.image, view.depth, *view.features) for view in views), strict=True)
        stacks = tuple(_channels_last(torch.stack(each).to(self.device)) for each in columns)
        images, depth, *features = widened(stacks)
        size = [round(side * self.head.output_scale) for side in depth.shape[1:]]
        truth = functional.interpolate(depth[:, None], size, mode="nearest-exact")[:, 0]
        loss = self.head.loss(tuple(features), images, truth)
        self.optimizer.zero_grad()
        torch.autograd.backward(loss)
        self.optimizer.step()
        self.schedule.step()
        self.done += 1

    def state(self) -> dict[str, Arrays]:
        generators = {"cpu": torch.get_rng_state()}
        if self.device.type == "cuda":
            generators["cuda"] = torch.cuda.get_rng_state(self.device)
        return {
            "weights": to_arrays(self.head.state_dict()),
            "optimizer": optimizer_arrays(self.optimizer),
            "generators": to_arrays(generators),
            "progress": {"done": np.array(self.done)},
        }

    def restore(self, state: Mapping[str, Arrays]) -> None:
        self.head.load_state_dict(to_tensors(state["weights"]))
        restore_optimizer(self.optimizer, state["optimizer"])
        generators = to_tensors(state["generators"])
        torch.set_rng_state(generators["cpu"])
        if self.device.type == "cuda" and "cuda" in generators:
            torch.cuda.set_rng_state(generators["cuda"], self.device)
        self.done = int(state["progress"]["done"])
        with warnings.catch_warnings(action="ignore"):  # It expects the optimiser to step first.
            for _ in range(self.done):
                self.schedule.step()
