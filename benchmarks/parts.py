"""The rates of single parts: the depth estimators, trajectories, C3D and fine-tuning's reading.

python -m benchmarks.parts CLIPS...
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.harness import BUILTIN, gather, luigi
from configs.settings import Stream
from models.backbones import BACKBONES, VGG16
from pipeline import estimate_depth, extract_features, read_video
from storage.weights import HubWeights
from tasks.cluster.hardware import available_cores
from tasks.running.job import Flags, Job
from tasks.steps.estimators import HEADS
from tasks.steps.features import FeaturesStep
from tasks.training.tuning_examples import Examples, LabelledVideo

_FRAMES = 48
_EXAMPLES = 1024


def seconds(work: Callable[[], object]) -> float:
    """Of the second call, as the first loads."""
    work()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def networks(frames: np.ndarray) -> None:
    for model in HEADS:
        each = seconds(partial(estimate_depth, frames, model=model)) / len(frames)
        print(f"{model}: {1000 * each:.0f} ms a frame")
    ours = partial(extract_features, frames[:40], source="rgb", network="c3d-vgg16")
    clips, plain = len(ours().rows), BACKBONES["c3d-vgg16"].load(HubWeights.named(VGG16).fetch())
    with torch.inference_mode():
        stock = seconds(lambda: plain(torch.rand(clips, 3, 16, 112, 112)))
    print(f"C3D: {seconds(ours) / clips:.2f} s a clip, and {stock / clips:.2f} s in plain PyTorch")


def trajectories(folder: Path, frames: int) -> None:
    tracks = "streams=null streams.tracks={source: rgb, network: idt}"
    cost = luigi(folder, "ExtractFeatures", "--dataset", "clips", "--set", tracks)
    print(f"Trajectories, as a whole command: {frames / cost.seconds:.0f} frames a second")


def reading(folder: Path) -> None:
    """The depth is from a tiny input, which changes neither its stored size nor its reading."""
    overrides = f"{BUILTIN} depth.size=28"
    for stage in ("ComputeMotionMaps", "ComputeFlow"):
        luigi(folder, stage, "--dataset", "clips", "--set", overrides)
    job = Job(Flags(str(folder / "clips"), work_dir=str(folder / "work"), set=overrides))
    cores = available_cores()
    batches = [range(start, start + 32) for start in range(0, _EXAMPLES, 32)]
    for stream in (
        *(Stream(source=source) for source in ("depth", "mdmm", "rgb", "flow")),
        Stream(source="depth", network="c3d-vgg16"),
    ):
        step = FeaturesStep(job.workspace, stream)
        videos = [LabelledVideo(job.cache.path(step.inputs[0], video), 0) for video in job.videos]
        examples = Examples(step, videos, cores)
        list(examples.batches(batches[:cores], cores))  # This starts the helpers.
        start = time.perf_counter()
        count = sum(len(labels) for _, labels in examples.batches(batches, cores))
        rate = count / (time.perf_counter() - start)
        print(f"Reading {stream.source} for {stream.network}: {rate:,.0f} examples a second")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, nargs="+")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        trajectories(folder, gather(parser.parse_args().clips, folder / "clips"))
        reading(folder)
        networks(read_video(max((folder / "clips").iterdir()))[:_FRAMES])


if __name__ == "__main__":
    main()
