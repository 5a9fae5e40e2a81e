"""The task that runs everything, and what the tasks print when they end."""

import json
from collections.abc import Callable
from pathlib import Path

import luigi

from pipeline.paper.reproduce import ReproducePaper
from storage.cache.integrity import is_intact
from tasks.running.progress import log
from tasks.running.repair import keep_copy, write_result
from tasks.stages.evaluate import Evaluate
from tasks.stages.stage import Stage, plain_errors
from tasks.stages.train_depth import TrainDepth


class RunDataset(Stage):
    """Run every stage, write the report, and print the results and their folder."""

    folder = Evaluate.folder
    unit = "report"
    slurm_section = None

    @property
    def results(self) -> Path:
        """The run's folder."""
        return self.make_task(Evaluate).results

    def inputs(self) -> list[Stage]:
        return [self.make_task(Evaluate)]

    def artifacts(self) -> list[Path]:
        return [self.results / "report.html"]

    def discard(self) -> None:
        keep_copy(self.artifacts()[0])

    def timing_keys(self) -> list[str]:
        return []

    def remaining(self) -> int:
        return int(bool(self.make_task(Evaluate).remaining()) or not is_intact(self.artifacts()[0]))

    def work(self, advance: Callable[[], None]) -> None:
        from pipeline.reports.report import render_report

        write_result(self.artifacts()[0], render_report(self.results, self.job))
        advance()


@plain_errors()
def _print_outcome(task: luigi.Task) -> None:
    """Print the result of the task that the user asked for, whether it ran now or before."""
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
        log(f"{task.title} is done.")
        _print_artifacts(task)


def _print_artifacts(task: Stage) -> None:
    """Print a fit's files, or the folders that hold a file for each video."""
    paths = (path for part in task.parts() for path in part.artifacts())
    places = (path.parent if task.unit == "video" else path for path in paths)
    print(*dict.fromkeys(places), sep="\n", flush=True)


for _kind in (Stage, TrainDepth):
    _kind.event_handler(luigi.Event.SUCCESS)(_print_outcome)
    _kind.event_handler(luigi.Event.DEPENDENCY_PRESENT)(_print_outcome)
