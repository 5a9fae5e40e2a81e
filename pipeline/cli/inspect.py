"""`depth2action inspect`: describe and draw one artifact, or what the model sees of one video."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from configs.errors import Depth2ActionError, join_first
from pipeline.cli.flags import add_run_flags, run_flags
from pipeline.run import RunDataset
from storage.media.files import content_files, stem
from tasks.running.job import Job
from tasks.running.repair import with_repair
from tasks.running.video import Video


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("target", help="an .h5 file, a video file, or a video's name in --dataset")
    parser.add_argument(
        "-o", "--output", type=Path, help="a .png, .jpg, .mp4 or .avi file to write"
    )
    add_run_flags(parser, needs_dataset=False)
    parser.set_defaults(run=run)


def run(arguments: Namespace) -> None:
    from pipeline.reports.artifact_view import show_artifact
    from pipeline.reports.video_view import draw_video

    target = arguments.target
    if target.lower().endswith(".h5"):
        show_artifact(Path(target), arguments.output)
        return
    if not arguments.dataset and not content_files(target):
        raise Depth2ActionError(
            f"There is no file {target}. To find a video by name, add --dataset."
        )
    flags = run_flags(arguments)._replace(dataset=arguments.dataset or target)
    job = RunDataset(**flags._asdict()).job
    video = _find(job, target)
    output = arguments.output or Path(f"{stem(video.name)}.png")
    if output.resolve() in {Path(clip.path).resolve() for clip in (video, *job.listed)}:
        raise Depth2ActionError(f"--output {output} is one of the dataset's videos")
    job.cache.skips.forget_outdated([video])
    with_repair(lambda: draw_video(job, video, output), rebuild=lambda: None)
    print(output)


def _find(job: Job, name: str) -> Video:
    path, is_file = Path(name).resolve(), bool(content_files(name))
    found = [video for video in job.videos if name == video.name or Path(video.path) == path]
    if not found and not is_file:
        found = [
            video for video in job.videos if stem(name) in (stem(video.name), stem(video.recording))
        ]
    if len(found) > 1:
        raise Depth2ActionError(f"{name} could be any of: {join_first(v.name for v in found)}")
    if not found and is_file:
        return Video.at(path)
    if not found:
        examples = join_first((video.name for video in job.videos), max_count=3)
        raise Depth2ActionError(f"{job.name} has no video {name}. It has: {examples}")
    return found[0]
