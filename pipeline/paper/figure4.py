"""The paper's Figure 4: the classes that depth helps most, and what each stream looks at."""

from typing import NamedTuple

import numpy as np

from configs.errors import DamagedArtifactError
from models.images import resize
from pipeline.paper.tables import DEPTH, RGB
from pipeline.reports import charts, pictures
from storage.cache.artifacts import read_arrays
from tasks.running.cache import Cache
from tasks.running.video import Video
from tasks.scoring.predictions import SplitPredictions
from tasks.scoring.results import is_correct
from tasks.stages.stage import Stage
from tasks.stages.svm import TrainSvm
from tasks.steps.stream import StreamStep

_CLASSES = 20
_VIDEOS = 2
_SHAPE = (168, 224)


class Panel(NamedTuple):
    title: str
    caption: str
    png: bytes  # It is empty if there is nothing to draw.


def figure4(run: Stage, number: int, split: SplitPredictions) -> tuple[Panel, Panel]:
    baselines = [name for name in RGB if name in split.by_stream]
    recognisers = {name: (name,) for name in baselines} | {"Depth2Action": DEPTH}
    truth, tested = split.truth, np.unique(split.truth)
    correct, means = {}, {}
    for name, fused in recognisers.items():
        correct[name] = is_correct(split.fuse(fused, "early"), truth)
        means[name] = np.array([correct[name][truth == label].mean() for label in tested])
    lead = means["Depth2Action"]
    if baselines:
        lead = lead - np.max([means[name] for name in baselines], axis=0)
    order = np.argsort(-lead, kind="stable")

    best = order[lead[order] > 0][:_CLASSES]
    caption = (
        f"Ours, on split {number}: where Depth2Action beats {' and '.join(baselines)}, most first."
    )
    chart = b""
    if baselines and len(best):
        names = [split.classes[index] for index in tested[best]]
        bars = charts.class_bars(names, {name: row[best].tolist() for name, row in means.items()})
        chart = charts.encode(bars, ".png")
    else:
        caption = (
            "Depth2Action beats RGB in no class." if baselines else "The RGB streams are left out."
        )

    shown = []
    for label in tested[order[:_VIDEOS]]:
        # Take the class's first video that was classified correctly, or else its first video.
        indices = np.flatnonzero(truth == label)
        shown.append(split.videos[indices[correct["Depth2Action"][indices].argmax()]])
    streams = {
        n: run.make_task(TrainSvm, split=number, stream=n).step for n in (*baselines, *DEPTH)
    }
    classes_panel = Panel("Figure 4a. The classes that depth helps most", caption, chart)
    return classes_panel, _maps(run.job.cache, streams, shown)


def _maps(cache: Cache, streams: dict[str, StreamStep], videos: list[Video]) -> Panel:
    title = "Figure 4b. Feature maps"
    try:
        pairs = [
            [_input_and_map(cache, step, video) for step in streams.values()] for video in videos
        ]
    except DamagedArtifactError:
        return Panel(title, "The maps or features that it shows have been freed.", b"")
    rows = [row for video in pairs for row in zip(*video, strict=True)]
    names = " and ".join(f"{video.name} ({video.label})" for video in videos)
    caption = f"Ours: each stream's input, above the strength of its conv5, for {names}."
    return Panel(title, caption, pictures.encode(pictures.grid(rows, list(streams)), ".png"))


def _input_and_map(cache: Cache, step: StreamStep, video: Video) -> tuple[np.ndarray, np.ndarray]:
    stored = read_arrays(cache.path(step, video), "rows", "conv5")
    middle = len(stored["rows"]) // 2
    paint = pictures.painter(cache.read(step.inputs[0], video), step.source.dataset)
    shown = resize(paint(stored["rows"][middle]), _SHAPE)
    return shown, pictures.heat_map(stored["conv5"][middle], shown)
