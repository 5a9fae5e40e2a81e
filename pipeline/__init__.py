"""depth2action's Luigi module and Python API."""

import sys

from pipeline import _imports

_imports.check_not_hidden()

from configs.errors import Depth2ActionError
from models.motion import differences, mdmm
from models.stdn import stdn
from pipeline import luigi_defaults
from pipeline.functions import (
    Features,
    estimate_depth,
    extract_features,
    read_recording,
    read_video,
)
from pipeline.live import LiveRecognizer
from pipeline.prediction import Prediction
from pipeline.recognizer import Recognizer
from pipeline.reproduce import ReproducePaper
from pipeline.run import RunDataset
from tasks.codebook import FitCodebook
from tasks.depth import EstimateDepth
from tasks.encode import EncodeVideos
from tasks.evaluate import Evaluate
from tasks.features import ExtractFeatures
from tasks.fine_tune import FineTune
from tasks.flow import ComputeFlow
from tasks.frames import ExtractFrames
from tasks.motion import ComputeMotionMaps
from tasks.normalize import NormalizeDepth
from tasks.prnn import LearnPrnn, PretrainPrnn, RefinePrnn
from tasks.svm import TrainSvm
from tasks.train_depth import TrainDepth
from tasks.tuned import ClassifyVideos, ExtractTunedFeatures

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
