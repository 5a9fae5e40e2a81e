"""The tables of Depth2Action: the streams behind each row, and the figures that it published."""

from dataclasses import dataclass

from configs.settings import TRAJECTORIES, Rule, Settings, Stream
from models.streams import sees_depth

_LEFT_OUT_AS = {
    "depth-difference": "difference",
    "rgb-spatial": "rgb",
    "rgb-temporal": "flow",
}


def streams(settings: Settings) -> dict[str, Stream]:
    """Return the streams that the rows need, except those in `tables.leave_out`."""
    options = settings.tables
    c3d = "c3d" if settings.features.c3d_checkpoint else "c3d-vgg16"
    flat, tuned = options.network, options.tuned
    every = {
        "depth-spatial": Stream(source="depth", network=flat, tuned=tuned),
        "depth-temporal": Stream(source="mdmm", network=flat, tuned=tuned),
        "depth-difference": Stream(source="difference", network=flat, tuned=tuned),
        "depth-c3d": Stream(source="depth", network=c3d, tuned=tuned),
        "rgb-spatial": Stream(source="rgb", network=flat, tuned=tuned),
        "rgb-temporal": Stream(source="flow", network=flat, tuned=tuned),
        "rgb-c3d": Stream(source="rgb", network=c3d, tuned=tuned),
        "idt": Stream(source="rgb", network=TRAJECTORIES),
    }
    kept = {n: each for n, each in every.items() if _LEFT_OUT_AS.get(n, n) not in options.leave_out}
    plain = {
        f"{name}-plain": stream.model_copy(update={"stdn": "none"})
        for name, stream in kept.items()
        if sees_depth(stream) and "unnormalized" not in options.leave_out
    }
    return kept | plain


@dataclass(frozen=True)
class Row:
    """A table row. `baseline` names the row that its gain is measured against.

    `frozen_rule` replaces `rule` when the networks are frozen. None leaves the row empty then.
    """

    name: str
    streams: tuple[str, ...]
    paper: tuple[float | None, ...]
    rule: Rule = "early"
    frozen_rule: Rule | None = "early"
    baseline: str = ""


@dataclass(frozen=True)
class Table:
    title: str
    paper_columns: tuple[str, ...]
    gain_title: str
    rows: list[Row]
    by_split: bool = False


DEPTH, RGB, IDT = ("depth-spatial", "depth-temporal"), ("rgb-spatial", "rgb-temporal"), ("idt",)
_C3D, _RGB_C3D = ("depth-c3d",), ("rgb-c3d",)
_DATASETS = ("UCF101", "HMDB51", "ActivityNet")
type Figures = tuple[float, float, float]


def _without_and_with(
    name: str, stream_names: tuple[str, ...], plain: Figures, normalized: Figures
) -> list[Row]:
    return [
        Row(name, tuple(f"{stream}-plain" for stream in stream_names), plain, "end-to-end"),
        Row(f"{name} (N)", stream_names, normalized, "end-to-end", baseline=name),
    ]


def _by_rule(name: str, stream_names: tuple[str, ...], layer: str, *figures: Figures) -> list[Row]:
    rules: dict[str, Rule] = {
        " fc6": "fc6",
        f" {layer}": "conv5",
        " Early": "early",
        " Late": "late",
    }
    return [
        Row(name, stream_names, figures[0], "end-to-end", frozen_rule=None),
        *(
            Row(name + ending, stream_names, published, rule, rule, baseline=name)
            for (ending, rule), published in zip(rules.items(), figures[1:], strict=True)
        ),
    ]


_BASELINE = "RGB Two-Stream"
TABLES = [
    Table(
        "Table 1a. What STDN (N) adds",
        _DATASETS,
        "Gain by STDN",
        [
            *_without_and_with("Depth-Spatial", DEPTH[:1], (58.8, 37.9, 35.9), (59.1, 38.3, 36.4)),
            *_without_and_with(
                "Depth-Temporal Baseline",
                ("depth-difference",),
                (61.8, 40.6, 38.2),
                (63.3, 42.0, 39.8),
            ),
            *_without_and_with("Depth-Temporal", DEPTH[1:], (63.9, 42.6, 39.7), (65.1, 43.5, 40.9)),
            *_without_and_with("Depth Two-Stream", DEPTH, (65.6, 44.2, 42.7), (67.0, 45.4, 44.2)),
            *_without_and_with("Depth-C3D", _C3D, (61.7, 40.9, 45.9), (63.8, 42.8, 47.4)),
        ],
    ),
    Table(
        "Table 1b. The networks as classifiers, and as feature extractors",
        _DATASETS,
        "Gain over end-to-end",
        [
            *_by_rule(
                "Depth Two-Stream",
                DEPTH,
                "conv5",
                (67.0, 45.4, 44.2),
                (68.2, 46.5, 45.3),
                (70.1, 48.2, 47.0),
                (72.5, 49.7, 49.6),
                (70.9, 48.9, 48.7),
            ),
            *_by_rule(
                "Depth-C3D",
                _C3D,
                "conv5b",
                (63.8, 42.8, 47.4),
                (64.9, 43.9, 47.9),
                (66.7, 45.0, 49.1),
                (69.5, 46.6, 52.1),
                (67.8, 45.7, 51.0),
            ),
        ],
    ),
    Table(
        "Table 2. Depth beside RGB two-stream and IDT",
        ("UCF101 split 1", "split 2", "split 3", "mean"),
        "Gain over RGB",
        [
            Row(_BASELINE, RGB, (90.8, 92.0, 91.3, 91.4)),
            Row("IDT", IDT, (83.1, 85.9, 85.1, 84.7)),
            Row("Depth2Action", DEPTH, (71.9, 73.0, 72.5, 72.5)),
            Row("RGB Two-Stream + IDT", RGB + IDT, (91.9, 92.6, 91.8, 92.1), baseline=_BASELINE),
            Row(
                "RGB Two-Stream + Depth2Action",
                RGB + DEPTH,
                (91.7, 92.5, 91.8, 92.0),
                baseline=_BASELINE,
            ),
            Row("Depth2Action + IDT", DEPTH + IDT, (84.3, 86.6, 86.4, 85.8)),
            Row(
                "RGB Two-Stream + Depth2Action + IDT",
                RGB + DEPTH + IDT,
                (92.5, 93.8, 92.8, 93.0),
                baseline=_BASELINE,
            ),
        ],
        by_split=True,
    ),
    Table(
        "Table 3. Against other methods: those of its rows that this package can run",
        _DATASETS,
        "Gain by depth",
        [
            Row("IDT (Wang and Schmid)", IDT, (85.9, 57.2, 61.3)),
            Row("Two-Stream (Simonyan and Zisserman)", RGB, (88.0, 59.1, 67.1)),
            Row("C3D (Tran et al.)", _RGB_C3D, (90.4, None, 69.4)),
            Row("IDT + Two-Stream", IDT + RGB, (None, None, None)),
            Row("IDT + C3D", IDT + _RGB_C3D, (None, None, None)),
            Row("Depth2Action, two-stream", DEPTH, (72.5, 49.7, None)),
            Row(
                "+ Two-Stream",
                DEPTH + RGB,
                (92.0, 67.1, None),
                baseline="Two-Stream (Simonyan and Zisserman)",
            ),
            Row(
                "+ IDT + Two-Stream",
                DEPTH + IDT + RGB,
                (93.0, 68.2, None),
                baseline="IDT + Two-Stream",
            ),
            Row("Depth2Action, C3D", _C3D, (None, None, 52.1)),
            Row("+ C3D", _C3D + _RGB_C3D, (None, None, 71.2), baseline="C3D (Tran et al.)"),
            Row("+ IDT + C3D", _C3D + IDT + _RGB_C3D, (None, None, 73.4), baseline="IDT + C3D"),
        ],
    ),
]
