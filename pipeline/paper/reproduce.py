"""The task that builds the paper's tables on any dataset."""

import json
from collections.abc import Callable
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

from configs.errors import Depth2ActionError
from pipeline.paper import tables as paper
from storage.cache.artifacts import FORMAT_VERSION
from storage.cache.atomic import read_json
from storage.cache.integrity import is_intact
from storage.cache.keys import derive_key
from tasks.running.job import Flags, Job
from tasks.running.repair import keep_copy, write_result
from tasks.stages.evaluate import Evaluate
from tasks.stages.stage import Stage

_VERSION = 1


class ReproducePaper(Stage):
    """Build Depth2Action's Tables 1a, 1b, 2 and 3 and its Figure 4, beside the published ones."""

    folder = Evaluate.folder
    unit = "report"
    slurm_section = None

    @cached_property
    def job(self) -> Job:
        """The user's job, with the tables' streams in place of its own."""
        given = Job(Flags(self.dataset, self.data_dir, self.work_dir, self.config, self.set))
        if given.settings.from_sensor or given.settings.method != "svm":
            raise Depth2ActionError("ReproducePaper is for RGB videos and the method svm")
        if given.settings.stdn.method == "none":
            raise Depth2ActionError("ReproducePaper adds stdn.method=none itself. Leave that out.")
        streams = paper.streams(given.settings).items()
        listed = json.dumps(
            {name: each.model_dump(exclude_defaults=True) for name, each in streams}
        )
        overrides = f"{self.set} streams=null streams={listed} fusion=null fusion.descriptors=early"
        return Job(given.flags._replace(set=overrides.strip()), saves_model=False)

    @property
    def results(self) -> Path:
        """The tables' folder."""
        job = self.job
        key = derive_key(
            _VERSION, self.make_task(Evaluate).results.name, job.settings.tables.model_dump()
        )
        return job.root / self.folder / f"{job.name}-paper-{key}"

    def inputs(self) -> list[Stage]:
        """Return Evaluate's inputs. Evaluate itself would write a model with every network."""
        return self.make_task(Evaluate).inputs()

    def artifacts(self) -> list[Path]:
        return [self.results / "tables.json", self.results / "tables.html"]

    def discard(self) -> None:
        for path in self.artifacts():
            keep_copy(path)

    def timing_keys(self) -> list[str]:
        return []

    def remaining(self) -> int:
        if not all(map(is_intact, self.artifacts())):
            return 1
        figures = read_json(self.results / "tables.json").get("figures", [])
        return int(not all(is_intact(self.results / name) for name in figures))

    def work(self, advance: Callable[[], None]) -> None:
        from pipeline.paper.figure4 import figure4
        from pipeline.paper.tabulation import Tabulator
        from pipeline.reports.console import paper_cells
        from pipeline.reports.pages import embedded, render

        job, tabulator = self.job, Tabulator(self)
        tables = list(map(tabulator.fill, paper.TABLES))
        results = {
            "format_version": FORMAT_VERSION,
            "version": version("depth2action"),
            "dataset": job.name,
            "protocol": job.protocol.description,
            "depth": job.settings.depth.model,
            "tables": tables,
            "notes": job.protocol.notes + [f"Skipped {v.name}: {why}" for v, why in job.skipped()],
        }
        panels = figure4(self, tabulator.numbers[0], tabulator.splits[0])
        drawn = {f"figure4{x}.png": p.png for x, p in zip("ab", panels, strict=True) if p.png}
        for name, png in drawn.items():
            write_result(self.results / name, png)
        results["figures"] = list(drawn)
        write_result(self.results / "tables.json", json.dumps(results, indent=1) + "\n")
        page = render(
            "tables.html",
            results=results,
            tables=[(table, paper_cells(table)) for table in tables],
            figures=[(panel.title, panel.caption, embedded(panel.png)) for panel in panels],
        )
        write_result(self.results / "tables.html", page)
        advance()
