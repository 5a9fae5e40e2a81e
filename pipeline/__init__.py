"""depth2action's Luigi module and Python API."""

import sys

from pipeline import _imports

_imports.check_not_hidden()

from configs.errors import Depth2ActionError
from models.maps.motion import differences, mdmm
from models.maps.stdn import stdn
from pipeline import luigi_defaults
from pipeline.functions import (
    Features,
    estimate_depth,
    extract_features,
    read_recording,
    read_video,
)
from pipeline.live import LiveRecognizer
from pipeline.paper.reproduce import ReproducePaper
from pipeline.prediction import Prediction
from pipeline.recognizer import Recognizer
from pipeline.run import RunDataset
from tasks.stages.after_tuning import ClassifyVideos, ExtractTunedFeatures
from tasks.stages.codebook import FitCodebook
from tasks.stages.encode import EncodeVideos
from tasks.stages.evaluate import Evaluate
from tasks.stages.fine_tune import FineTune
from tasks.stages.prnn import LearnPrnn, PretrainPrnn, RefinePrnn
from tasks.stages.svm import TrainSvm
from tasks.stages.train_depth import TrainDepth
from tasks.stages.videos import (
    ComputeFlow,
    ComputeMotionMaps,
    EstimateDepth,
    ExtractFeatures,
    ExtractFrames,
    NormalizeDepth,
)

if luigi_defaults.is_luigi_command():
    luigi_defaults.install(sys.argv)

__all__ = [
    "ClassifyVideos",
    "ComputeFlow",
    "ComputeMotionMaps",
    "Depth2ActionError",
    "EncodeVideos",
    "EstimateDepth",
    "Evaluate",
    "ExtractFeatures",
    "ExtractFrames",
    "ExtractTunedFeatures",
    "Features",
    "FineTune",
    "FitCodebook",
    "LearnPrnn",
    "LiveRecognizer",
    "NormalizeDepth",
    "Prediction",
    "PretrainPrnn",
    "Recognizer",
    "RefinePrnn",
    "ReproducePaper",
    "RunDataset",
    "TrainDepth",
    "TrainSvm",
    "differences",
    "estimate_depth",
    "extract_features",
    "mdmm",
    "read_recording",
    "read_video",
    "stdn",
]
