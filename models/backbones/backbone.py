"""The kinds of backbone: what each takes, where its weights come from, and how it is loaded.

Nothing here imports torch until a network is loaded, so that `status` and `--help` stay quick.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from configs.errors import Depth2ActionError
from configs.settings import Schedule, Settings, Tuning

if TYPE_CHECKING:
    from torch import nn


@dataclass(frozen=True, kw_only=True)
class Backbone:
    """A convolutional network on square images.

    `loader` is "module:function". That function takes the folder of each of `hub_weights`, and
    returns a module that maps images, normalised as for ImageNet, to two outputs: a global vector,
    stored as `fc6`, and a (channels, height, width) map of local features, stored as `conv5`.
    To be fine-tuned, the module has the length of its global vector as the attribute `width`.
    """

    loader: str
    hub_weights: tuple[str, ...]  # Each is "owner/model@commit".
    size: int  # The side of its input, in pixels.
    gigaflops: float = 0  # The cost of one input, for estimating the time of fine-tuning.
    layer_names: tuple[str, str] = ("global", "local")  # What tables call its two outputs.
    version: int = 1  # Raise it whenever a change to the code changes its output.

    frames: ClassVar[int] = 1  # The number of frames that it convolves over.
    max_stacked: ClassVar[int] = 10  # How many maps it can take as the channels of one image.
    count_setting: ClassVar[str] = "frames"  # The `features` setting for the inputs per video.
    is_tunable: ClassVar[bool] = True
    casts_all_weights: ClassVar[bool] = True  # Otherwise only linear layers leave float32.
    stored_bytes: ClassVar[int] = 14_000  # Roughly what one input's features take on disk.

    def weights(self, settings: Settings) -> tuple[str | Path, ...]:
        """Return the hub names, or the local files, of its weights."""
        return self.hub_weights

    def load(self, *weights: Path) -> nn.Module:
        network: nn.Module = resolve_name(self.loader)(*weights)
        return network

    def as_before_0_4(self) -> Backbone:
        """Return the backbone as earlier releases ran it, for the models that they stored."""
        return self

    def max_inputs(self, rows: int) -> int:
        """Return how many inputs are worth taking from a video with this many rows."""
        return rows

    def arrange(self, runs: np.ndarray) -> np.ndarray:
        """Turn (inputs, rows, channels, height, width) into the layout that the network takes."""
        return runs.reshape(len(runs), -1, *runs.shape[3:])

    def resize(self, inputs: np.ndarray) -> np.ndarray:
        from models.backbones.extractor import resize_to_square

        return resize_to_square(inputs, self.size)

    def schedule(self, tuning: Tuning, *, is_temporal: bool) -> Schedule:
        """Return the schedule by which it is fine-tuned."""
        return tuning.temporal if is_temporal else tuning.spatial


@dataclass(frozen=True, kw_only=True)
class FixedBackbone(Backbone):
    """A feature extractor that can't be fine-tuned or widened to more than three channels."""

    max_stacked = 3
    is_tunable = False


@dataclass(frozen=True, kw_only=True)
class TransformerBackbone(Backbone):
    """A vision transformer. It keeps an image's aspect ratio, with `size` as the short side."""

    patch_size: int

    casts_all_weights = False
    stored_bytes = 35_000

    def resize(self, inputs: np.ndarray) -> np.ndarray:
        from models.backbones.extractor import resize_to_patches

        return resize_to_patches(inputs, self.size, self.patch_size)


@dataclass(frozen=True, kw_only=True)
class ClipBackbone(Backbone):
    """A network on (channels, time, height, width), whose local features have a time axis too."""

    frames = 16
    max_stacked = 1
    count_setting = "clips"
    stored_bytes = 35_000

    def max_inputs(self, rows: int) -> int:
        """Return how many clips fit if they overlap by at most half."""
        return max(2 * rows // self.frames - 1, 1)

    def arrange(self, runs: np.ndarray) -> np.ndarray:
        return runs.swapaxes(1, 2)

    def schedule(self, tuning: Tuning, *, is_temporal: bool) -> Schedule:
        return tuning.c3d


@dataclass(frozen=True, kw_only=True)
class Sports1mBackbone(ClipBackbone):
    """C3D from the user's own checkpoint, since the hub has none."""

    hub_weights: tuple[str, ...] = ()
    version: int = 2

    def as_before_0_4(self) -> Backbone:
        return replace(self, loader="models.backbones.c3d:load_sports1m_as_before_0_4", version=1)

    def weights(self, settings: Settings) -> tuple[Path]:
        given = settings.features.c3d_checkpoint
        if not given or not (path := Path(given).expanduser()).is_file():
            raise Depth2ActionError(
                f"The network c3d needs a Sports-1M checkpoint, and features.c3d_checkpoint is "
                f"{f'{given}, which is no file' if given else 'not set'}. docs/networks.md says "
                "where to get one. Or start from ImageNet's filters, with the network c3d-vgg16."
            )
        return (path,)
