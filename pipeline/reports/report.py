"""`report.html`: a run's results as one page that needs no network and no scripts."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from configs.errors import DamagedArtifactError
from configs.loading import flatten
from models.maps.jpeg import JpegFrames
from models.maps.motion import mdmm
from models.maps.shading import depth_images, motion_images
from models.rows import evenly_spaced, take
from models.streams import uses_depth
from pipeline.reports import pictures
from pipeline.reports.console import accuracy_table, near_copies_note
from pipeline.reports.pages import embedded, render
from storage.cache.artifacts import read_arrays
from tasks.running.job import Job
from tasks.running.video import Video
from tasks.steps.depth import depth_step
from tasks.steps.frames import FramesStep

_MISTAKES = 12
_MOMENTS = 15


@dataclass(frozen=True)
class Mistake:
    video: Video
    split: int
    predicted: str
    probability: float
    true_probability: float


def render_report(folder: Path, job: Job) -> str:
    results = json.loads((folder / "results.json").read_bytes())
    mistakes = _worst_mistakes(folder / "scores.h5", results["classes"], job)
    return render(
        "report.html",
        results=results,
        table=accuracy_table(results),
        near_copies=near_copies_note(results["near_copies"]) if "near_copies" in results else "",
        charts=[(split, _charts(split)) for split in results["splits"] if "training" in split],
        per_class=_per_class(results["classes"], np.array(results["confusion"])),
        mistakes=[(m, _thumbnails(job, m.video)) for m in mistakes],
        settings=list(flatten(results["settings"])),
    )


def _per_class(classes: list[str], confusion: np.ndarray) -> list[tuple[float, str, int, str]]:
    """Return each tested class's accuracy, name, count and commonest mistake, worst first."""
    wrong = confusion - np.diag(confusion.diagonal())
    rows = []
    for index, (name, counts) in enumerate(zip(classes, confusion, strict=True)):
        if counts.any():
            confused_with = classes[wrong[index].argmax()] if wrong[index].any() else ""
            rows.append((counts[index] / counts.sum(), name, counts.sum(), confused_with))
    return sorted(rows)


def _worst_mistakes(scores: Path, classes: list[str], job: Job) -> list[Mistake]:
    """Return the most confident wrong predictions, with at most one for each video."""
    by_name = {video.name: video for video in job.videos}
    mistakes = []
    for number in job.protocol.splits:
        split = read_arrays(scores, group=f"split{number}")
        rows = zip(split["videos"], split["labels"], split["probabilities"], strict=True)
        mistakes += [
            Mistake(by_name[name], number, classes[p.argmax()], p.max(), p[label])
            for name, label, p in rows
            if p.argmax() != label
        ]
    worst: dict[Video, Mistake] = {}
    for mistake in sorted(mistakes, key=lambda m: m.true_probability - m.probability):
        worst.setdefault(mistake.video, mistake)
    return list(worst.values())[:_MISTAKES]


def _thumbnails(job: Job, video: Video) -> dict[str, str | None]:
    """Draw the middle frame, its depth and the whole video's motion. None means it was deleted."""
    drawn: dict[str, np.ndarray | None] = {}
    if not job.settings.from_sensor:
        drawn["colour"] = None
        with suppress(DamagedArtifactError):
            frames = JpegFrames(job.cache.read(FramesStep.of(job.workspace), video))
            drawn["colour"] = frames[len(frames) // 2]
    if uses_depth(job.settings):
        drawn |= {"depth": None, "motion": None}
        with suppress(DamagedArtifactError):
            maps = job.cache.read(depth_step(job.workspace), video)["depth"]
            depth = take(maps, evenly_spaced(range(len(maps)), _MOMENTS))
            drawn["depth"] = pictures.colorize(depth_images(depth)[len(depth) // 2])
            drawn["motion"] = pictures.colorize(motion_images(mdmm(depth, length=_MOMENTS))[0])
    return {
        name: None if picture is None else embedded(pictures.encode(picture, ".jpg"))
        for name, picture in drawn.items()
    }


def _charts(split: dict[str, Any]) -> dict[str, str]:
    """Return a split's embedded charts, by their description."""
    from pipeline.reports import charts

    figures = {"loss and accuracy in training": charts.training_curves(split["training"])}
    if "confidence" in split:
        figures["confidence over time"] = charts.mean_confidence(split["confidence"])
    return {about: embedded(charts.encode(figure, ".png")) for about, figure in figures.items()}
