"""The stages that need a decoder or a network, as plain functions on arrays."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from configs.errors import BadFramesError, BadVideoError, Depth2ActionError
from configs.loading import settings_from
from configs.settings import Stream
from models.backbones import BACKBONES
from models.sources import SOURCES
from models.streams import check_stream
from storage.media.files import content_files, why_no_video
from tasks.steps.depth import DepthStep
from tasks.steps.features import FeaturesStep
from tasks.steps.workspace import Workspace

_LAYOUTS = {"rgb": ("frames", "height", "width", "3"), "flow": ("pairs", "2", "height", "width")}


@dataclass(frozen=True)
class Features:
    """Activations with a row for each sampled map. `rows` says which maps those were."""

    fc6: np.ndarray
    conv5: np.ndarray
    rows: list[int]


@lru_cache(maxsize=4)
def _workspace(*overrides: tuple[str, object]) -> Workspace:
    """Return a cached workspace, so that a loop over videos loads its network once."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "depth2action")
    return Workspace(cache, settings_from(dict(overrides)))


@contextmanager
def _errors_with_path(path: str | Path) -> Iterator[None]:
    try:
        if not content_files(str(path)):
            raise BadVideoError(why_no_video(str(path)))
        yield
    except BadVideoError as error:
        raise BadVideoError(f"{path}: {error}") from None


def read_video(path: str | Path, *, size: int = 240, fps: float = 30) -> np.ndarray:
    """Return a video or folder of frames as uint8 (frames, height, width, RGB), as a run would.

    `size` and `fps` are upper limits.
    """
    from storage.media.video import decode

    options = settings_from({"frames.size": size, "frames.fps": fps}).frames
    with _errors_with_path(path):
        return np.stack([bgr[..., ::-1] for _, bgr in decode(str(path), options)])


def read_recording(path: str | Path, *, size: int = 240) -> np.ndarray:
    """Return a sensor's recording as float32 (frames, height, width), with 0 for no reading."""
    from storage.media import recordings

    options = settings_from({"depth.map_size": size})
    with _errors_with_path(path):
        return np.stack(list(recordings.read_recording(str(path), options.frames.fps, size)))


def estimate_depth(
    frames: np.ndarray,
    *,
    model: str | Path | None = None,
    size: int | None = None,
    map_size: int | None = None,
) -> np.ndarray:
    """Estimate depth from uint8 (frames, height, width, RGB), as (frames, rows, columns).

    Larger values are farther away. The options are the settings `depth.model`, `depth.size` and
    `depth.map_size`.
    """
    frames = np.asarray(frames)
    if frames.ndim != 4 or frames.shape[3] != 3 or frames.dtype != np.uint8 or not frames.size:
        raise BadFramesError(
            f"frames must be uint8 (frames, height, width, 3), not {frames.dtype} {frames.shape}"
        )
    options = {"model": str(model) if model else model, "size": size, "map_size": map_size}
    given = [(f"depth.{name}", value) for name, value in options.items() if value is not None]
    step = DepthStep.of(_workspace(*given))
    return np.stack([depth for _, depth in step.estimate(enumerate(frames))])


def extract_features(
    maps: np.ndarray, *, source: str = "depth", network: str = "vgg16", frames: int | None = None
) -> Features:
    """Return fc6 and conv5 of evenly spaced `maps`, given in the form that `source` is stored."""
    for kind, name, valid in (("source", source, SOURCES), ("network", network, BACKBONES)):
        if name not in valid:
            raise Depth2ActionError(f"{kind} is {name!r}, and must be one of: {', '.join(valid)}")
    maps, layout = np.asarray(maps), _LAYOUTS.get(source, ("maps", "height", "width"))
    if maps.ndim != len(layout) or not maps.size:
        raise BadFramesError(f"maps must be ({', '.join(layout)}), not {maps.shape}")
    given = [] if frames is None else [("features.frames", frames)]
    workspace = _workspace(("depth.model", "builtin"), *given)
    check_stream(source, stream := Stream(source=source, network=network))
    step = FeaturesStep.of(workspace, stream)
    sample = step.source.sample(maps, range(len(maps)), step.backbone, step.max_count)
    (features,) = step.extract([sample])
    return Features(features["fc6"], features["conv5"], sample.rows)
