"""`depth2action predict`: a model's predictions as a table, JSON or CSV."""

import json
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from configs.errors import BadVideoError
from pipeline.prediction import Prediction
from pipeline.reports.console import print_table
from storage.cache.atomic import atomic_path
from storage.tables import to_csv
from tasks.running.progress import say

FORMATS = ("table", "json", "csv")
PLOT_SUFFIXES = (".png", ".svg", ".pdf")
MOST_PLOTTED = 20


def predict(
    answer: Callable[[str], Iterable[Prediction]],
    videos: Sequence[str],
    *,
    top: int,
    style: str,
    is_timeline: bool,
    plot: Path | None,
) -> bool:
    """Whether every video could be read. One that can't is named, and the rest go on."""
    found: list[tuple[str, Prediction]] = []
    all_read = True
    for video in videos:
        name = video.encode(errors="replace").decode()
        try:
            found.extend([(name, prediction) for prediction in answer(video)])
        except BadVideoError as error:
            say(f"error: {error}")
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
