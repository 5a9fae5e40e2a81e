"""Fill the paper's tables with our own figures."""

from typing import Any

import numpy as np

from configs.settings import TRAJECTORIES, Schedule, Settings, Tuning
from pipeline.paper.tables import Row, Table
from tasks.scoring.predictions import SplitPredictions
from tasks.scoring.results import interval_over, is_correct, mean_over, paired_gain
from tasks.stages.stage import Stage


class Tabulator:
    def __init__(self, task: Stage) -> None:
        self.settings, self.protocol = task.job.settings, task.job.protocol
        self.numbers = list(self.protocol.splits)
        self.splits = [SplitPredictions(task, number) for number in self.numbers]

    def fill(self, table: Table) -> dict[str, Any]:
        videos = [split.videos for split in self.splits]
        correct = {row.name: self._correct_by_split(row) for row in table.rows}
        rows = []
        for row in table.rows:
            filled: dict[str, Any] = {
                "name": row.name,
                "paper": row.paper,
                "notes": self._notes(row),
            }
            if own := correct[row.name]:
                by_split = {str(n): each.mean() for n, each in zip(self.numbers, own, strict=True)}
                filled["accuracy"] = mean_over(self.protocol, own)
                filled["interval"] = interval_over(self.protocol, videos, own)
                filled |= {"splits": by_split, "streams": row.streams}
                if other := correct.get(row.baseline):
                    gains = list(map(np.subtract, own, other, strict=True))
                    filled["gain"] = paired_gain(self.protocol, videos, gains)
            rows.append(filled)
        shows_splits = table.by_split and 1 < len(self.numbers) <= 5
        return {
            "title": table.title,
            "paper_columns": table.paper_columns,
            "gain_title": table.gain_title,
            "splits": list(map(str, self.numbers)) if shows_splits else [],
            "rows": rows,
            "notes": list(dict.fromkeys(note for row in table.rows for note in self._notes(row))),
        }

    def _has_run(self, row: Row) -> bool:
        return self.settings.streams.keys() >= set(row.streams)

    def _correct_by_split(self, row: Row) -> list[np.ndarray]:
        """For each split, return 1 or 0 for each test video. Return [] if the row has no result."""
        rule = row.rule if self.settings.tables.tuned else row.frozen_rule
        if not rule or not self._has_run(row):
            return []
        return [is_correct(split.fuse(row.streams, rule), split.truth) for split in self.splits]

    def _notes(self, row: Row) -> list[str]:
        """Return notes on how the row differs from the paper's."""
        if not self._has_run(row):
            return ["Left out, by tables.leave_out."]
        settings = self.settings
        networks = {settings.streams[name].network for name in row.streams} - {TRAJECTORIES}
        notes = []
        if networks and not settings.tables.tuned:
            if not row.frozen_rule:
                return ["End-to-end classification needs tables.tuned=true."]
            note = "Frozen networks, where the paper's were fine-tuned."
            if row.rule != row.frozen_rule:
                note += " They feed an SVM (early fusion), where the paper's classify end to end."
            notes.append(note)
        elif networks and settings.tuning.start_from:
            notes.append("Fine-tuned briefly, from the networks of another dataset.")
        elif networks and (changed := _changed_schedules(settings)):
            notes.append(f"Not the paper's schedule: {changed}.")
        if "c3d-vgg16" in networks:
            notes.append("C3D from VGG-16's inflated filters, where the paper's is from Sports-1M.")
        if other := networks - {"vgg16", "c3d", "c3d-vgg16"}:
            notes.append(
                f"{other.pop()} in place of VGG-16, so it has other layers for fc6 and conv5."
            )
        return notes


def _changed_schedules(settings: Settings) -> str:
    published = Tuning()
    return ", ".join(
        f"tuning.{name} is changed, to {schedule.steps:,} steps of {schedule.batch_size}"
        for name, schedule in settings.tuning
        if isinstance(schedule, Schedule) and schedule != getattr(published, name)
    )
