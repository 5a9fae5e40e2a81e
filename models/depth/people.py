"""Cut people out of still-camera clips, and paste them into RGB-D pairs.

Indoor RGB-D sets hold almost no people, and a head trained on them alone takes a person for a
hole in the wall.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import cv2
import numpy as np

_MIN_CONTRAST = 28  # A person differs from the background by more than this many grey levels.
_PERSON_METRES = 1.7
_FOCAL_HEIGHTS = 1.08  # This is a Kinect's focal length, in image heights.


@dataclass(frozen=True)
class Cutout:
    rgb: np.ndarray
    mask: np.ndarray


def find_people(clips: Sequence[np.ndarray]) -> list[list[np.ndarray | None]]:
    """Return the person's mask in each frame of still-camera RGB clips, or None if it is not clean.

    A clip's median shows the empty background only if the person crosses the view. A person who
    stays in place is found against the most similar of those backgrounds.
    """
    medians = [np.median(clip, axis=0).astype(np.uint8) for clip in clips]
    backgrounds = [m for clip, m in zip(clips, medians, strict=True) if _is_crossed(clip, m)]
    masks: list[list[np.ndarray | None]] = []
    for clip, median in zip(clips, medians, strict=True):
        candidates = [background for background in backgrounds if background.shape == median.shape]
        background = min(
            candidates, key=partial(cv2.norm, src2=median, normType=cv2.NORM_L1), default=None
        )
        masks.append(
            [None if background is None else _person_mask(frame, background) for frame in clip]
        )
    return masks


def _is_crossed(clip: np.ndarray, median: np.ndarray) -> bool:
    found = [mask for frame in clip if (mask := _person_mask(frame, median)) is not None]
    return len(found) > len(clip) / 2 and bool(np.mean(found, axis=0).max() < 0.5)


def _person_mask(frame: np.ndarray, background: np.ndarray) -> np.ndarray | None:
    changed = (cv2.absdiff(frame, background).max(axis=2) > _MIN_CONTRAST).astype(np.uint8)
    moving = cv2.morphologyEx(changed, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    count, labels, stats, _ = cv2.connectedComponentsWithStats(moving)
    if count < 2:
        return None
    largest = 1 + int(stats[1:, cv2.CC_STAT_AREA].argmax())
    left, _, width, height, area = stats[largest]
    inside = left > 0 and left + width < moving.shape[1]
    whole = height > 0.3 * moving.shape[0] and area > 0.85 * moving.sum()
    return labels == largest if inside and whole else None


def cut_out(clips: Sequence[np.ndarray]) -> list[Cutout]:
    cutouts = []
    for frame, mask in zip(chain(*clips), chain(*find_people(clips)), strict=True):
        if mask is not None:
            left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
            box = np.s_[max(top - 2, 0) : top + height + 2, max(left - 2, 0) : left + width + 2]
            cutouts.append(Cutout(frame[box].copy(), mask[box].astype(np.float32)))
    return cutouts


def paste_person(
    rgb: np.ndarray, depth: np.ndarray, people: Sequence[Cutout], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Paste a random person in front of the scene, anywhere from far away to a close-up."""
    person = people[int(rng.integers(len(people)))]
    height, width = depth.shape
    # The person's height is measured in image heights.
    person_height = float(np.exp(rng.uniform(np.log(0.25), np.log(2.2))))
    scale = person_height * height / len(person.mask)
    top = rng.uniform(0.35, 1) * (1 - person_height) if person_height < 0.9 else rng.uniform(0, 0.2)
    placement = np.asarray(cv2.getRotationMatrix2D((0, 0), rng.normal(0, 8), scale), float)
    placement[:, 0] *= rng.choice([-1, 1]) * rng.uniform(0.9, 1.3)
    placement[:, 2] = (rng.uniform(0.1, 0.9) * width, top * height)
    placement[:, 2] -= placement[:, 0] * person.mask.shape[1] / 2

    soft = cv2.GaussianBlur(person.mask, (0, 0), 0.7)
    alpha = cv2.warpAffine(soft, placement, (width, height))
    alpha = np.clip((alpha - 0.6) * max(2 * scale, 3) + 0.5, 0, 1)
    covered = alpha > 0.5
    behind = depth[covered & (depth > 0)]
    if not behind.size:
        return rgb, depth

    figure = cv2.warpAffine(person.rgb, placement, (width, height), flags=cv2.INTER_CUBIC)
    lit = figure * (rng.uniform(0.6, 1.8) * rng.uniform(0.85, 1.15, 3))
    mixed = rgb + alpha[..., None] * (lit.clip(0, 255) - rgb)

    distance = min(
        _FOCAL_HEIGHTS * _PERSON_METRES / person_height, 0.8 * float(np.percentile(behind, 25))
    )
    from_edge = cv2.distanceTransform(covered.astype(np.uint8), cv2.DIST_L2, 3)
    rounded = distance * (
        1 - 0.06 * np.sqrt(np.minimum(from_edge / (0.1 * person_height * height), 1))
    )
    nearer = np.where(depth > 0, np.minimum(rounded, 0.97 * depth), rounded)
    return mixed.astype(np.uint8), np.where(covered, nearer, depth).astype(np.float32)
