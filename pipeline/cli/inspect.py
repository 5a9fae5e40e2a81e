"""`depth2action inspect`: describe and draw one artifact, or all the stages of one video."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import yaml

from configs.errors import DamagedArtifactError, Depth2ActionError, some
from configs.settings import TRAJECTORIES, Stream
from models.maps.jpeg import read_frames
from models.maps.shading import evenly_spaced, motion_images
from pipeline.reports import pictures
from pipeline.reports.console import print_table
from storage.cache import artifacts
from storage.media.files import content_files, stem
from tasks.running.history import format_bytes
from tasks.running.job import Job
from tasks.running.progress import say
from tasks.running.repair import with_repair
from tasks.steps.depth import depth_step, frame_seconds, reading_step
from tasks.steps.features import FeaturesStep
from tasks.steps.motion import MotionStep
from tasks.steps.normalize import NormalizeStep
from tasks.steps.step import outstanding
from tasks.steps.workspace import Video

_SHOWN = 4  # moments in a picture


def inspect_file(path: Path, output: Path | None) -> None:
    if not path.is_file():
        raise Depth2ActionError(f"There is no file {path}")
    try:
        attributes, layout = artifacts.read_attributes(path), artifacts.read_layout(path)
    except DamagedArtifactError:
        raise Depth2ActionError(f"{path} is damaged, or not an HDF5 file") from None
    if attributes.get("format") != artifacts.FORMAT:
        raise Depth2ActionError(f"{path} is an HDF5 file that depth2action did not write")
    settings = json.loads(attributes.pop("settings"))
    print(f"{path} ({format_bytes(path.stat().st_size)})\n")
    print_table(["Dataset", "Shape", "Type"], [(n, *kind) for n, kind in layout.items()], left=3)
    print()
    print(yaml.safe_dump(attributes | {"settings": settings}, allow_unicode=True, sort_keys=False))

    output = output or Path(f"{path.stem}.{attributes['stage']}.png")
    as_movie = pictures.is_movie(output)
    name = next((n for n in ("jpeg", "conv5", "difference", "depth", "flow") if n in layout), None)
    if name is None or attributes["stage"] == "encodings":
        has_tracks = "points" in layout
        points = artifacts.read_arrays(path, "points")["points"] if has_tracks else np.zeros(0)
        picture = pictures.tracks(points) if has_tracks else _matrices(path)
        pictures.save_picture(output.with_suffix(".png"), picture)
        print(output.with_suffix(".png"))
        return
    count = layout["seconds" if name == "jpeg" else name][0][0]
    if as_movie:
        movie = (pictures.grid([[frame]]) for frame in pictures.drawn(path, name, range(count)))
        pictures.save_movie(output, movie, settings.get("frames", {}).get("fps", 30))
    else:
        chosen = evenly_spaced(range(count), _SHOWN)
        rows = [list(pictures.drawn(path, name, chosen))]
        if "mdmm" in layout:
            maps = evenly_spaced(range(layout["mdmm"][0][0]), _SHOWN)
            rows.append(list(pictures.drawn(path, "mdmm", maps)))
        pictures.save_picture(output, pictures.grid(rows))
    print(output)


def inspect_video(job: Job, name: str, output: Path | None) -> None:
    """Draw one video's stages, and first make those that the work folder lacks."""
    video = _find(job, name)
    job.workspace.forget_outdated_skips([video])
    with_repair(lambda: _draw_stages(job, video, output), rebuild=lambda: None)


def _draw_stages(job: Job, video: Video, output: Path | None) -> None:
    workspace = job.workspace
    output = output or Path(f"{stem(video.name)}.png")
    as_movie = pictures.is_movie(output)
    if output.resolve() in {Path(clip.path).resolve() for clip in (video, *job.listed)}:
        raise Depth2ActionError(f"--output {output} is one of the dataset's videos")
    streams = (s for s in job.settings.streams.values() if s.network != TRAJECTORIES)
    features = FeaturesStep.of(workspace, next(streams, Stream(source="depth")))
    method = features.stream.stdn or job.settings.stdn.method
    steps = [depth_step(workspace), *(s.of(workspace, method) for s in (NormalizeStep, MotionStep))]
    for step in outstanding([reading_step(workspace), *steps, features], job.usable([video])):
        if job.usable([video]):
            say(f"Computing the {step.stage} of {video.name}")
            list(step.process([video]))
    if not job.usable([video]):
        raise Depth2ActionError(f"{video.name} was skipped: {workspace.skip_reason(video)}")

    depth, normalized, motion = (step.path(video) for step in steps)
    seconds = frame_seconds(workspace, video)
    sampled = artifacts.read_arrays(features.path(video), "rows", "conv5")
    per_row, is_aligned = features.maps.frames_per_row(job.settings), bool(features.maps.project)
    moments = np.minimum(sampled["rows"] * per_row + per_row // 2, len(seconds) - 1)
    if as_movie:
        shown = np.arange(len(seconds))
    elif is_aligned:
        shown = np.array(evenly_spaced(range(len(seconds)), _SHOWN))
    else:
        shown = moments[evenly_spaced(range(len(moments)), _SHOWN)]
    maps = np.minimum(shown // job.settings.motion.length, artifacts.count_rows(motion, "mdmm") - 1)
    columns: dict[str, Iterator[np.ndarray]] = {}
    if not job.settings.from_sensor:
        columns["RGB"] = read_frames(reading_step(workspace).path(video), shown)
    columns["depth"] = pictures.drawn(depth, "depth", shown.tolist())
    columns["normalised depth"] = pictures.drawn(normalized, "depth", shown.tolist())
    columns["MDMM"] = pictures.drawn(motion, "mdmm", maps.tolist())
    views = [pictures.colored(view) for view in features.sample(video)[1][:3]] if is_aligned else []

    def last_columns(at: int, first: np.ndarray) -> list[np.ndarray]:
        return views or [pictures.heat_map(sampled["conv5"][np.abs(moments - at).argmin()], first)]

    rows = (
        [*row, *last_columns(at, row[0])] for at, *row in zip(shown, *columns.values(), strict=True)
    )
    source = features.stream.source
    titles = [*columns, *([f"{source}: front", "side", "top"] if views else [f"conv5 of {source}"])]
    if as_movie:
        fps = (len(seconds) - 1) / seconds[-1] if len(seconds) > 1 else 1
        pictures.save_movie(output, (pictures.grid([row], titles) for row in rows), fps)
    else:
        pictures.save_picture(output, pictures.grid(list(rows), titles))
    print(output)


def _find(job: Job, name: str) -> Video:
    path, is_file = Path(name).resolve(), bool(content_files(name))
    found = [v for v in job.videos if name == v.name or Path(v.path) == path] or [
        v for v in job.videos if stem(v.name) == stem(name) and not is_file
    ]
    if len(found) > 1:
        raise Depth2ActionError(f"{name} could be any of: {some(v.name for v in found)}")
    if not found and is_file:
        return Video.at(path)
    if not found:
        examples = some((video.name for video in job.videos), most=3)
        raise Depth2ActionError(f"{job.name} has no video {name}. It has: {examples}")
    return found[0]


def _matrices(path: Path) -> np.ndarray:
    """The first few matrices of a fitted artifact, as heat maps of their first rows."""
    layout = artifacts.read_layout(path)
    names = [name for name, (shape, _) in layout.items() if len(shape) == 2 and shape[0]][:_SHOWN]
    tiles = []
    for name in names:
        matrix = np.abs(next(artifacts.read_chunks(path, name, 512)).astype(np.float32))
        tiles.append(pictures.enlarge(pictures.colorize(motion_images(matrix)), (256, 320)))
    return pictures.grid([tiles], ["/".join(name.split("/")[-3:]) for name in names])
