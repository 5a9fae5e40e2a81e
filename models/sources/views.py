"""The sources that project a sensor's person onto several planes, over the whole recording."""

import numpy as np

from models.backbones.backbone import Backbone
from models.rows import Rows, evenly_spaced, take
from models.sources.source import Sample, Source

_MAX_FRAMES = 120


class Views(Source):
    """Here `images` returns one picture for each view, however many maps it is given."""

    stage = "normalized"
    dataset = "depth"
    feature_kind = "aligned"
    is_tunable = False
    is_slow = True

    @classmethod
    def suits(cls, backbone: Backbone) -> bool:
        return backbone.frames == 1

    def count_options(self, backbone: Backbone, max_count: int) -> dict[str, object]:
        return {}

    def sample(self, maps: Rows, rows: range, backbone: Backbone, max_count: int) -> Sample:
        pictures = self.images(take(maps, evenly_spaced(rows, _MAX_FRAMES)))
        return Sample([rows[len(rows) // 2]] * len(pictures), pictures)


class MotionViews(Views):
    def images(self, maps: np.ndarray, reference: np.ndarray | None = None) -> np.ndarray:
        from models.maps.projections import motion_pictures

        return motion_pictures(maps)


class PoseViews(Views):
    def images(self, maps: np.ndarray, reference: np.ndarray | None = None) -> np.ndarray:
        from models.maps.projections import pose_pictures

        return pose_pictures(maps)
