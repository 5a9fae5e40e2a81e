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
from tasks.scoring.results import is_right
from tasks.stages.stage import Stage
from tasks.stages.svm import TrainSvm
from tasks.steps.stream import StreamStep

_CLASSES = 20
_VIDEOS = 2
_SHAPE = (168, 224)


class Panel(NamedTuple):
    title: str
    about: str
    png: bytes  # or empty


def figure4(run: Stage, number: int, split: SplitPredictions) -> tuple[Panel, Panel]:
    rivals = [name for name in RGB if name in split.by_stream]
    recognisers = {name: (name,) for name in rivals} | {"Depth2Action": DEPTH}
    truth, tested = split.truth, np.unique(split.truth)
    rights = {n: is_right(split.fuse(of, "early"), truth) for n, of in recognisers.items()}
    means = {n: np.array([right[truth == c].mean() for c in tested]) for n, right in rights.items()}
    lead = means["Depth2Action"] - np.max([means[n] for n in rivals] or [0 * tested], axis=0)
    order = np.argsort(-lead, kind="stable")

    best = order[lead[order] > 0][:_CLASSES]
    about = f"Ours, on split {number}: where Depth2Action beats {' and '.join(rivals)}, most first."
    chart = b""
    if rivals and len(best):
        names = [split.classes[index] for index in tested[best]]
        bars = charts.class_bars(names, {name: row[best].tolist() for name, row in means.items()})
        chart = charts.encode(bars, ".png")
    else:
        about = "Depth2Action beats RGB in no class." if rivals else "The RGB streams are left out."

    shown = [
        split.videos[np.argmax((truth == label) * (1 + rights["Depth2Action"]))]
        for label in tested[order[:_VIDEOS]]
    ]
    streams = {n: run.spawn(TrainSvm, split=number, stream=n).reads for n in (*rivals, *DEPTH)}
    return Panel("Figure 4a. The classes that depth helps most", about, chart), _maps(
        run.job.cache, streams, shown
    )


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
    about = f"Ours: each stream's input, above the strength of its conv5, for {names}."
    return Panel(title, about, pictures.encode(pictures.grid(rows, list(streams)), ".png"))


def _input_and_map(cache: Cache, step: StreamStep, video: Video) -> tuple[np.ndarray, np.ndarray]:
    stored = read_arrays(cache.path(step, video), "rows", "conv5")
    middle = len(stored["rows"]) // 2
    paint = pictures.painter(cache.read(step.inputs[0], video), step.source.dataset)
    shown = resize(paint(stored["rows"][middle]), _SHAPE)
    return shown, pictures.heat_map(stored["conv5"][middle], shown)
