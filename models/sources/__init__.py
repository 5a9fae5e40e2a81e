"""The sources of images, by the name that `streams.NAME.source` takes."""

from models.sources.color import Flow, Rgb
from models.sources.depth import Depth, Difference, Mdmm, Moments
from models.sources.source import Source
from models.sources.views import MotionViews, PoseViews

SOURCES: dict[str, type[Source]] = {
    "depth": Depth,
    "mdmm": Mdmm,
    "difference": Difference,
    "moments": Moments,
    "motion-views": MotionViews,
    "pose-views": PoseViews,
    "rgb": Rgb,
    "flow": Flow,
}
