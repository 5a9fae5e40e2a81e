"""Fill the paper's tables with our own figures."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

import numpy as np

from configs.settings import TRAJECTORIES, Settings
from models.metrics import wilson_interval
from pipeline.paper import Row, Table
from tasks.evaluate import Evaluate
from tasks.opinions import Opinions
from tasks.results import is_right, paired_gain


class Tabulator:
    """`runs` are by whether their depth is normalised."""

    def __init__(self, runs: Mapping[bool, Evaluate]) -> None:
        self.runs = runs
        self.numbers = runs[True].job.tested_splits()
        self.opinions = {key: [Opinions(run, n) for n in self.numbers] for key, run in runs.items()}

    def fill(self, table: Table) -> dict[str, Any]:
        videos = [split.videos for split in self.opinions[True]]
        tested = len({video for split in videos for video in split})
        rights, rows = {row.name: self._rights(row) for row in table.rows}, []
        for row in table.rows:
            filled: dict[str, Any] = {
                "name": row.name,
                "paper": row.paper,
                "notes": self._notes(row),
            }
            if own := rights[row.name]:
                by_split = {str(n): each.mean() for n, each in zip(self.numbers, own, strict=True)}
                mean = fmean(by_split.values())
                filled |= {"accuracy": mean, "interval": wilson_interval(mean, tested)}
                filled |= {"splits": by_split, "streams": row.streams}
                if other := rights.get(row.over):
                    filled["gain"] = paired_gain(videos, list(map(np.subtract, own, other)))
            rows.append(filled)
        return {
            "title": table.title,
            "paper_columns": table.paper_columns,
            "gain_title": table.gain_title,
            "splits": list(map(str, self.numbers))
            * (table.by_split and 1 < len(self.numbers) <= 5),
            "rows": rows,
            "notes": list(dict.fromkeys(note for row in table.rows for note in self._notes(row))),
        }

    def _settings(self, row: Row) -> Settings | None:
        """Those of the run that has all the row's streams, if one does."""
        run = self.runs.get(row.normalized)
        return (
            run.job.settings if run and run.job.settings.streams.keys() >= {*row.streams} else None
        )

    def _rights(self, row: Row) -> list[np.ndarray]:
        """For each split, 1 for each video that the row gets right. Empty if it has no figure."""
        settings = self._settings(row)
        if not (rule := settings and (row.rule if settings.tables.tuned else row.if_frozen)):
            return []
        return [is_right(s.fuse(row.streams, rule), s.truth) for s in self.opinions[row.normalized]]

    def _notes(self, row: Row) -> list[str]:
        """How the row differs from the paper's."""
        if not (settings := self._settings(row)):
            return ["Left out, by tables.leave_out."]
        networks = {settings.streams[name].network for name in row.streams} - {TRAJECTORIES}
        notes = []
        if networks and not settings.tables.tuned:
            if not row.if_frozen:
                return ["End-to-end classification needs tables.tuned=true."]
            instead = " They feed an SVM (early fusion), where the paper's classify end to end."
            notes.append(
                "Frozen networks, where the paper's were fine-tuned."
                + instead * (row.rule != row.if_frozen)
            )
        elif networks and (changed := _changed_schedules(settings)):
            notes.append(f"Not the paper's schedule: {changed}.")
        if "c3d-vgg16" in networks:
            notes.append("C3D from VGG-16's inflated filters, where the paper's is from Sports-1M.")
        if other := networks - {"vgg16", "c3d", "c3d-vgg16"}:
            notes.append(f"{other.pop()} in place of VGG-16.")
        return notes


def _changed_schedules(settings: Settings) -> str:
    names = {"spatial", "temporal", "c3d"}
    changed = settings.tuning.model_dump(include=names, exclude_defaults=True)
    return ", ".join(
        f"tuning.{name} has {each['steps']:,} steps of {getattr(settings.tuning, name).batch_size}"
        for name, each in changed.items()
    )
