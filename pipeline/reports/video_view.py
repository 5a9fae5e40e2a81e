"""One video as the model sees it: its stages side by side, and then each network's inputs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from configs.errors import Depth2ActionError
from models.prnn.inputs import kept_frames, network_images
from models.rows import evenly_spaced
from pipeline.reports import pictures
from storage.media.footage import FileFootage
from tasks.running.job import Job
from tasks.running.progress import log
from tasks.running.video import Video
from tasks.steps.depth import depth_step, reading_step
from tasks.steps.features import FeaturesStep, frozen_step
from tasks.steps.step import Step

_MAX_MOMENTS = 6  # The rows of a picture.
# The stages that are drawn frame by frame, with their title and dataset.
_STAGES = {
    "frames": ("RGB", "jpeg"),
    "depth": ("depth", "depth"),
    "normalized": ("normalised depth", "depth"),
}


@dataclass(frozen=True)
class Column:
    title: str
    moments: np.ndarray  # The frame that each of its pictures stands for.
    picture: Callable[[int], np.ndarray]

    def at(self, frame: int) -> np.ndarray:
        return self.picture(int(np.abs(self.moments - frame).argmin()))


def draw_video(job: Job, video: Video, output: Path) -> None:
    """Save a picture or a movie, after computing any artifacts that it needs."""
    as_movie, workspace = pictures.is_movie(output), job.workspace
    streams = job.settings.streams if job.settings.method == "svm" else {}
    stream_steps = [frozen_step(workspace, stream) for stream in streams.values()]
    if stream_steps:
        earlier = [step for stream_step in stream_steps for step in stream_step.lineage()]
    else:
        earlier = depth_step(workspace).lineage()
    stages = [step for step in dict.fromkeys(earlier) if _is_drawn(step)]
    maps = [stream_step.inputs[0] for stream_step in stream_steps]
    frozen = [stream_step for stream_step in stream_steps if not stream_step.stream.tuned]
    _compute(job, video, [*stages, *maps, *frozen])

    first = reading_step(workspace)
    seconds = first.seconds(job.cache.read(first, video), FileFootage(video.path, video.span))
    count = len(seconds)
    inputs = [column for name in streams for column in _stream_columns(job, video, name, count)]
    if not inputs:
        inputs = list(_prnn_columns(job, video))
    columns = [_stage_column(job, video, step, count) for step in stages] + inputs
    titles = [column.title for column in columns]
    if as_movie:
        fps = (count - 1) / seconds[-1] if count > 1 else 1
        rows = ([column.at(frame) for column in columns] for frame in range(count))
        pictures.save_movie(output, (pictures.grid([row], titles) for row in rows), fps)
        return
    moments = max((column.moments for column in inputs), key=len)
    shown = moments[evenly_spaced(range(len(moments)), _MAX_MOMENTS)]
    sheet = pictures.grid([[column.at(frame) for column in columns] for frame in shown], titles)
    pictures.save_picture(output, sheet)


def _is_drawn(step: Step) -> bool:
    return step.stage in _STAGES and step.options.get("method") != "none"


def _compute(job: Job, video: Video, goals: Sequence[Step]) -> None:
    for step in job.cache.outstanding(goals, job.usable([video])):
        if job.usable([video]):
            log(f"{video.name}: computing the stage {step.stage}")
            list(job.cache.make(step, [video]))
    if not job.usable([video]):
        raise Depth2ActionError(f"{video.name} was skipped: {job.cache.skips.reason(video)}")


def _stage_column(job: Job, video: Video, step: Step, count: int) -> Column:
    title, dataset = _STAGES[step.stage]
    return Column(title, np.arange(count), pictures.painter(job.cache.read(step, video), dataset))


def _stream_columns(job: Job, video: Video, name: str, count: int) -> Iterator[Column]:
    """Yield the network's inputs and where its local features are strong, or else the tracks."""
    stream = job.settings.streams[name]
    step = frozen_step(job.workspace, stream)
    if not isinstance(step, FeaturesStep):
        tracks = pictures.tracks(job.cache.read(step, video)["points"][:])
        yield Column(name, np.array([count // 2]), lambda _: tracks)
        return
    rows, inputs = step.sample(job.cache.read(step.inputs[0], video))
    per_row = step.source.frames_per_row
    moments: np.ndarray = np.minimum(np.array(rows) * per_row + per_row // 2, count - 1)
    if len(set(rows)) < len(rows):  # Views all stand for the whole video, so they take turns.
        moments = np.linspace(0, count - 1, len(rows))
    shown = list(map(pictures.network_input, inputs))
    yield Column(name, moments, shown.__getitem__)
    if not stream.tuned:  # Each split has a tuned network of its own.
        conv5 = job.cache.read(step, video)["conv5"]
        title = f"its {step.backbone.layer_names[1]}"
        yield Column(title, moments, lambda row: pictures.heat_map(conv5[row], shown[row]))


def _prnn_columns(job: Job, video: Video) -> Iterator[Column]:
    depth = job.cache.read(depth_step(job.workspace), video)["depth"]
    options = job.settings.prnn.input
    moments = np.array(kept_frames(range(len(depth)), options)[:: options.stride])
    views = np.stack(list(network_images(depth, options)), axis=1)
    for title, images in zip(("PRNN", "from the side", "from above"), views, strict=False):
        yield Column(title, moments, [pictures.colorize((x + 1) / 2) for x in images].__getitem__)
