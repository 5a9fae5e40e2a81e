"""`report.html`: a run's results as one page that needs no network and no scripts."""

import base64
import json
from dataclasses import dataclass
from pathlib import Path

import jinja2
import numpy as np

from configs.errors import DamagedArtifactError
from configs.settings import Source, Stream
from pipeline import pictures
from pipeline.comparison import flatten
from pipeline.console import accuracy_rows, interval
from storage.artifacts import read_arrays
from tasks.features import FeaturesStep
from tasks.history import format_bytes
from tasks.job import Job
from tasks.workspace import Video

_MISTAKES = 12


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
    sources: tuple[Source, ...] = ("depth", "mdmm")
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": "{:.1%}".format, "bytes": format_bytes, "interval": interval}
    return environment.get_template("report.html").render(
        results=results,
        accuracy_rows=accuracy_rows(results),
        per_class=_per_class(results["classes"], np.array(results["confusion"])),
        mistakes=[(m, [_thumbnail(job, m.video, source) for source in sources]) for m in mistakes],
        settings=list(flatten(results["settings"])),
    )


def _per_class(classes: list[str], confusion: np.ndarray) -> list[tuple[float, str, int, str]]:
    """Worst first: each tested class's accuracy, name, test count and commonest wrong answer."""
    wrong = confusion - np.diag(confusion.diagonal())
    return sorted(
        (row[i] / row.sum(), name, row.sum(), classes[wrong[i].argmax()] * bool(wrong[i].any()))
        for i, (name, row) in enumerate(zip(classes, confusion, strict=True))
        if row.any()
    )


def _worst_mistakes(scores: Path, classes: list[str], job: Job) -> list[Mistake]:
    """The wrong answers that were given with the most confidence, a video once."""
    by_name = {video.name: video for video in job.videos}
    mistakes = []
    for number in job.tested_splits():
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


def _thumbnail(job: Job, video: Video, source: Source) -> str | None:
    """The middle map as a JPEG in base64. Maps that were deleted are not worth computing again."""
    try:
        _, images = FeaturesStep.of(job.workspace, Stream(source=source)).sample(video)
    except DamagedArtifactError:
        return None
    picture = pictures.colorize(images[len(images) // 2])
    return base64.b64encode(pictures.encode(picture, ".jpg")).decode()
