"""The task that runs everything, and what the tasks print when they end."""

import json
from collections.abc import Callable
from pathlib import Path

import luigi

from pipeline.paper.reproduce import ReproducePaper
from storage.cache.atomic import write_text
from storage.cache.integrity import is_intact
from tasks.running.progress import say
from tasks.stages.evaluate import Evaluate
from tasks.stages.stage import Stage
from tasks.stages.train_depth import TrainDepth


class RunDataset(Stage):
    """Run every stage, write the report, and print the results and their folder."""

    folder = Evaluate.folder
    unit = "report"
    needs = None

    @property
    def results(self) -> Path:
        """The run's folder."""
        return self.spawn(Evaluate).results

    def inputs(self) -> list[Stage]:
        return [self.spawn(Evaluate)]

    def artifacts(self) -> list[Path]:
        return [self.results / "report.html"]

    def ledgers(self) -> list[str]:
        return []

    def remaining(self) -> int:
        return int(bool(self.spawn(Evaluate).remaining()) or not is_intact(self.artifacts()[0]))

    def work(self, advance: Callable[[], None]) -> None:
        from pipeline.reports.report import render_report

        write_text(self.artifacts()[0], render_report(self.results, self.job))
        advance()


def _announce(task: luigi.Task) -> None:
    """Tell the user what came of the task that they asked for, whether it ran now or before."""
    if isinstance(task, TrainDepth):
        print(task.scores_file.read_text(), end="")
        print(task.head_file, flush=True)
    elif isinstance(task, ReproducePaper):
        from pipeline.reports.console import print_paper_tables

        print_paper_tables(json.loads((task.results / "tables.json").read_bytes()))
        print(task.results, flush=True)
    elif isinstance(task, RunDataset | Evaluate) and task.is_root:
        from pipeline.reports.console import print_results

        print_results(json.loads((task.results / "results.json").read_bytes()))
        print(task.results, flush=True)
    elif isinstance(task, Stage) and task.is_root:
        files = (path for part in task.parts() for path in part.artifacts())
        say(f"{task.title} is done.")
        print(*dict.fromkeys(path.parent for path in files), sep="\n", flush=True)


for _kind in (Stage, TrainDepth):
    _kind.event_handler(luigi.Event.SUCCESS)(_announce)
    _kind.event_handler(luigi.Event.DEPENDENCY_PRESENT)(_announce)
