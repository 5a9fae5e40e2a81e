"""Charts: training curves, confidence over time, and accuracy by class."""

import io
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pipeline.prediction import Prediction

_COLUMNS = 6


def training_curves(stages: Mapping[str, Mapping[str, Any]]) -> Figure:
    """Plot each stage's loss above its accuracy."""
    columns, rows = min(len(stages), _COLUMNS), math.ceil(len(stages) / _COLUMNS)
    figure = Figure((max(2.3 * columns, 5), 4 * rows), layout="constrained")
    grid = figure.add_gridspec(2 * rows, columns)
    for index, (title, curves) in enumerate(stages.items()):
        for below, name in enumerate(("loss", "accuracy")):
            axes = figure.add_subplot(grid[2 * (index // _COLUMNS) + below, index % _COLUMNS])
            for key, label in ((name, "training"), (f"validation_{name}", "held out")):
                if key in curves:
                    steps = curves.get("step", range(1, len(curves[key]) + 1))
                    axes.plot(steps, curves[key], label=label)
            if "best_epoch" in curves:
                axes.axvline(curves["best_epoch"], color="0.5", linestyle=":")
            unit = "step" if "step" in curves else "epoch"
            axes.set(ylim=(0, 1.02 if below else None), xlabel=unit if below else "")
            axes.set_ylabel(name if index % _COLUMNS == 0 else "")
            axes.set_title("" if below else title.replace(" ", "\n", 1), fontsize=9)
    figure.axes[0].legend(fontsize=8)
    return figure


def mean_confidence(variants: Mapping[str, Sequence[float]]) -> Figure:
    figure = Figure((7, 3), layout="constrained")
    lines = {name: (np.linspace(0, 100, len(row)), row) for name, row in variants.items()}
    _confidences(
        figure.subplots(), lines, "The true class, on average over the test videos", "% seen"
    )
    return figure


def confidence_over_time(videos: Mapping[str, Sequence[Prediction]], top: int) -> Figure:
    """For each video, plot the `top` classes of its last prediction over time."""
    figure = Figure((8, 3 * len(videos)), layout="constrained")
    subplots = figure.subplots(len(videos), squeeze=False).flat
    for axes, (name, moments) in zip(subplots, videos.items(), strict=True):
        seconds = [moment.end_seconds for moment in moments]
        labels = [label for label, _ in moments[-1].top(top)]
        lines = {label: (seconds, [m.probabilities[label] for m in moments]) for label in labels}
        _confidences(axes, lines, name, "seconds")
    return figure


def class_bars(classes: Sequence[str], accuracies: Mapping[str, Sequence[float]]) -> Figure:
    """Plot each recogniser's accuracy on each class as bars."""
    figure = Figure((max(0.5 * len(classes) + 2, 5), 4), layout="constrained")
    axes = figure.subplots()
    width = 0.8 / len(accuracies)
    for index, (name, row) in enumerate(accuracies.items()):
        axes.bar(np.arange(len(classes)) + (index + 0.5) * width - 0.4, row, width, label=name)
    axes.set_xticks(range(len(classes)), classes, rotation=45, ha="right", parse_math=False)
    axes.set(ylim=(0, 1.02), ylabel="accuracy")
    figure.legend(loc="outside upper center", ncols=len(accuracies))
    return figure


def encode(figure: Figure, suffix: str) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format=suffix.lstrip("."))
    return file.getvalue()


def _confidences(axes: Axes, lines: Mapping[str, tuple[Any, Any]], title: str, unit: str) -> None:
    """Plot confidence curves. Names come from the user, so `$` is not parsed as mathematics."""
    drawn = [axes.plot(*line)[0] for line in lines.values()]
    axes.set(ylim=(0, 1.02), xlabel=unit, ylabel="confidence")
    axes.set_title(title, fontsize=10, parse_math=False)
    legend = axes.legend(drawn, list(lines), loc="upper left", bbox_to_anchor=(1, 1))
    for text in legend.get_texts():
        text.set_parse_math(False)
