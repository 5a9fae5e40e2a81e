"""`depth2action predict`: a model's predictions as a table, JSON or CSV."""

import json
from collections.abc import Sequence
from itertools import groupby

from configs.errors import BadVideoError
from pipeline.console import print_table
from pipeline.recognizer import Prediction, Recognizer
from storage.tables import to_csv
from tasks.progress import say

FORMATS = ("table", "json", "csv")


def predict(
    recognizer: Recognizer,
    videos: Sequence[str],
    *,
    top: int,
    window: float | None,
    step: float | None,
    style: str,
) -> bool:
    """Whether every video could be read. One that can't is named, and the rest go on."""
    found: list[tuple[str, Prediction]] = []
    all_read = True
    for video in videos:
        name = video.encode(errors="replace").decode()
        try:
            if window is None:
                found.append((name, recognizer.predict(video)))
            else:
                timeline = recognizer.timeline(video, window_seconds=window, step_seconds=step)
                found.extend((name, prediction) for prediction in timeline)
        except BadVideoError as error:
            say(f"error: {error}")
            all_read = False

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
        for name, group in groupby(found, key=lambda item: item[0]):
            _print_video(name, [prediction for _, prediction in group], top, window is not None)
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
