"""`depth2action predict`: a model's predictions as a table, JSON or CSV."""

import json
import os
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from configs.errors import BadVideoError, Depth2ActionError
from pipeline.prediction import Prediction
from pipeline.recognizer import Recognizer
from pipeline.reports.console import print_table
from storage.cache.atomic import atomic_path
from storage.datasets.folder import find_clips
from storage.media.files import is_one_video
from storage.tables import to_csv
from tasks.running.progress import log

FORMATS = ("table", "json", "csv")
PLOT_SUFFIXES = (".png", ".svg", ".pdf")
MAX_PLOTTED = 20


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help="a run's model.h5, or its results folder")
    parser.add_argument(
        "videos",
        nargs="+",
        metavar="video",
        help="a video, a folder of frames, or a folder of videos",
    )
    parser.add_argument("--top", type=int, default=3, help="how many classes to show (default: 3)")
    parser.add_argument("--format", dest="style", choices=FORMATS, default=FORMATS[0])
    over_time = parser.add_mutually_exclusive_group()
    over_time.add_argument("--live", action="store_true", help="answer after each frame (PRNN)")
    over_time.add_argument("--window", type=float, metavar="SECONDS", help="give a timeline")
    parser.add_argument("--step", type=float, metavar="SECONDS", help="between windows")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw the confidence over time")
    parser.add_argument("--split", type=int, help="use only this split's model")
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")
    parser.set_defaults(run=run)


def run(arguments: Namespace) -> int:
    if arguments.top < 1:
        raise Depth2ActionError(f"--top must be at least 1, not {arguments.top}")
    if arguments.step is not None and arguments.window is None:
        raise Depth2ActionError("--step goes with --window")
    videos = [video for given in arguments.videos for video in _videos_in(given)]
    is_timeline, plot = arguments.live or arguments.window is not None, arguments.plot
    if plot and not (is_timeline and len(videos) <= MAX_PLOTTED):
        raise Depth2ActionError(
            f"--plot goes with --live or --window, and {MAX_PLOTTED} videos at most"
        )
    if plot and plot.suffix.lower() not in PLOT_SUFFIXES:
        raise Depth2ActionError(f"--plot {plot} must end in one of: {', '.join(PLOT_SUFFIXES)}")
    recognizer = Recognizer.load(arguments.model, split=arguments.split, device=arguments.device)

    def answer(video: str) -> Iterable[Prediction]:
        if arguments.window is not None:
            return recognizer.timeline(
                video, window_seconds=arguments.window, step_seconds=arguments.step
            )
        return recognizer.follow(video) if arguments.live else [recognizer.predict(video)]

    options = {"top": arguments.top, "style": arguments.style, "plot": plot}
    return 0 if _print_answers(answer, videos, is_timeline=is_timeline, **options) else 1


def _videos_in(given: str) -> list[str]:
    """Return the clips below a folder, naming the files that are none. A clip is returned as is."""
    if not os.path.isdir(given) or is_one_video(Path(given)):
        return [given]
    names, left_out = find_clips(Path(given))
    for name, reason in left_out.items():
        log(f"Leaving out {os.path.join(given, name)}: {reason}")
    return [os.path.join(given, name) for name in names] or [given]


def _print_answers(
    answer: Callable[[str], Iterable[Prediction]],
    videos: Sequence[str],
    *,
    top: int,
    style: str,
    is_timeline: bool,
    plot: Path | None,
) -> bool:
    """Print the predictions and any unreadable videos. Return whether all could be read."""
    found: list[tuple[str, Prediction]] = []
    all_read = True
    for video in videos:
        name = video.encode(errors="replace").decode()
        try:
            found.extend([(name, prediction) for prediction in answer(video)])
        except (BadVideoError, PermissionError) as error:
            log(f"error: {error}")
            all_read = False
    by_video = [(name, [p for _, p in group]) for name, group in groupby(found, itemgetter(0))]

    if style == "json":
        print(json.dumps([_as_json(name, p, top) for name, p in found], indent=1))
    elif style == "csv":
        header = "video", "start_seconds", "end_seconds", "rank", "label", "probability"
        rows = (
            (name, p.start_seconds, p.end_seconds, rank, label, round(probability, 6))
            for name, p in found
            for rank, (label, probability) in enumerate(p.top(top), start=1)
        )
        print(to_csv(header, rows), end="")
    else:
        for name, predictions in by_video:
            _print_video(name, predictions, top, is_timeline)
    if plot and found:
        from pipeline.reports import charts

        figure = charts.confidence_over_time(dict(by_video), top)
        with atomic_path(plot) as temporary:
            temporary.write_bytes(charts.encode(figure, plot.suffix.lower()))
    return all_read


def _as_json(name: str, prediction: Prediction, top: int) -> dict[str, object]:
    return {
        "video": name,
        "start_seconds": prediction.start_seconds,
        "end_seconds": prediction.end_seconds,
        "top": [{"label": label, "probability": p} for label, p in prediction.top(top)],
    }


def _print_video(name: str, predictions: list[Prediction], top: int, is_timeline: bool) -> None:
    print(name)
    if is_timeline:
        rows = [
            [f"{p.start_seconds:.2f}-{p.end_seconds:.2f}", *(f"{c} {x:.0%}" for c, x in p.top(top))]
            for p in predictions
        ]
        print_table(["Seconds", *map(str, range(1, len(rows[0])))], rows, left=top + 1)
    else:
        print_table(["Class", "Probability"], [(c, f"{x:.1%}") for c, x in predictions[0].top(top)])
    print()
