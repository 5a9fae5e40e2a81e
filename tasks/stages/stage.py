"""What all Luigi tasks share: the flags, the division into parts, repair and the failure log."""

import os
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Self

import luigi

from configs.errors import Depth2ActionError
from models.streams import deciding_settings
from storage.cache.keys import derive_key
from storage.datasets import NAMED
from storage.weights import Weights
from tasks.cluster.hardware import claim_share
from tasks.cluster.parallel import stop_helpers
from tasks.cluster.workers import PortableTask, is_worker_process, worker_count
from tasks.running import history
from tasks.running.job import Flags, Job
from tasks.running.preflight import preflight
from tasks.running.progress import log
from tasks.running.repair import with_repair
from tasks.running.runs import record_run
from tasks.stages.parameters import Configs, Force, Location, Repeatable

type SlurmSection = Literal["light", "network", "fit", "tuning"]
SELECTORS = ("shard", "split", "stream", "variant")


class Artifact(NamedTuple):
    """A file, with its clip, label, stream and split. A field that does not apply is empty."""

    path: Path
    clip: str = ""
    label: str = ""
    stream: str = ""
    split: str = ""


@contextmanager
def plain_errors() -> Iterator[None]:
    """Report system and out-of-memory errors with a message instead of a traceback."""
    try:
        yield
    except OSError as error:
        raise Depth2ActionError(f"{error}. Finished work is kept.") from error
    except MemoryError as error:
        raise Depth2ActionError(f"Out of memory: {error}. Finished work is kept.") from error
    except KeyboardInterrupt:
        if is_worker_process():  # The command gets the Ctrl-C too, and says that it has stopped.
            os._exit(130)
        raise


class Stage(PortableTask):
    """A whole stage, or one part of it when flags such as `--shard` or `--split` are given.

    Parts do the work. A whole stage only requires its parts, or sends them to Slurm.
    """

    dataset = Location(list(NAMED), description=f"{' | '.join(NAMED)} | a folder | a CSV or list")
    data_dir = Location(default="", description="where a named dataset lies (default: data/NAME)")
    work_dir = Location(default="work", description="where artifacts go (default: work)")
    config = Configs()
    set = Repeatable(default="", description='overrides, such as "stdn.window=8 seed=1"')
    force = Force()

    folder: ClassVar[str]  # Its folder under the work folder.
    unit: ClassVar[str]  # What its progress counts.
    slurm_section: ClassVar[SlurmSection | None]  # The settings under `slurm` that it runs with.
    set_progress_percentage: Any  # Luigi sets these two while the task runs.
    set_status_message: Any

    @classmethod
    def folders(cls) -> list[str]:
        """Return the folders of this stage and its subclasses, in their order of definition."""
        own = [cls.folder] if hasattr(cls, "folder") else []
        others = [folder for subclass in cls.__subclasses__() for folder in subclass.folders()]
        return list(dict.fromkeys(own + others))

    @cached_property
    def root(self) -> Stage:
        """The task that the user asked for."""
        return self

    @property
    def is_root(self) -> bool:
        return self.root is self

    @cached_property
    def job(self) -> Job:
        return Job(Flags(self.dataset, self.data_dir, self.work_dir, self.config, self.set))

    def make_task[S: Stage](self, stage: type[S], **selectors: object) -> S:
        """Return another task of the same job."""
        task = stage(**self.job.flags._asdict(), **selectors)
        task.job, task.root = self.job, self.root
        return task

    def __getstate__(self) -> dict[str, Any]:
        """Send the job as it was read, so that editing its files does not change a running one."""
        return {name: value for name, value in vars(self).items() if name in ("job", "root")}

    # A stage defines these methods. All but `parts` and `check` are called only on parts.

    def parts(self) -> list[Self]:
        """Return the tasks that do its work. A fold that no longer exists has none."""
        return [self]

    def inputs(self) -> list[Stage]:
        raise NotImplementedError

    def remaining(self) -> int:
        """Return how many units are still to do."""
        raise NotImplementedError

    def work(self, advance: Callable[[], None]) -> None:
        raise NotImplementedError

    def artifacts(self) -> list[Path]:
        """Return the paths of its output files, whether or not they exist."""
        raise NotImplementedError

    def describe_artifacts(self) -> list[Artifact]:
        stream = self.selectors.get("stream") or self.selectors.get("variant", "")
        split = str(self.selectors.get("split", ""))
        return [Artifact(path, stream=stream, split=split) for path in self.artifacts()]

    def discard(self) -> None:
        """Remove its files, so that it is done again."""
        for path in self.artifacts() + self.unfinished_files():
            path.unlink(missing_ok=True)

    def unfinished_files(self) -> list[Path]:
        """Return the paths at which it keeps work in progress."""
        return []

    def timing_keys(self) -> list[str]:
        """Return the keys under which its time is recorded."""
        raise NotImplementedError

    def weights(self) -> list[Weights]:
        """Return the weights that the remaining work will load."""
        return []

    def expected_bytes(self) -> float:
        """Estimate how much the remaining work will store."""
        return 0

    def gigaflops(self) -> float:
        """Estimate the remaining computation. Only stages that may take days define this."""
        return 0

    def check(self) -> None:
        """Raise if what earlier stages found makes this one pointless."""

    # Luigi calls these methods.

    def complete(self) -> bool:
        with plain_errors():
            if self.force and self.is_root and not self.job.is_forced:
                self._discard_all()
            is_complete = not any(part.remaining() for part in self.parts())
            if is_complete and self.is_root:  # Otherwise the checks before the work record it.
                record_run(self.job)
            return is_complete

    def requires(self) -> list[Stage]:
        with plain_errors():
            if self.is_root and not self.job.is_checked:
                with self.job.snapshot():
                    parts = self.walk(unfinished_only=True)
                    uses_splits = not hasattr(self, "shard")
                    preflight(self.job, parts, Stage.folders(), uses_splits=uses_splits)
                self.job.is_checked = True
            if self.is_part:
                return self.inputs() if self.parts() else []
            if not self.job.settings.slurm.enabled:
                return list(self.parts())
            unfinished = [part for part in self.parts() if part.remaining()]
            whole_stages = {
                self._whole_stage(task): None for part in unfinished for task in part.inputs()
            }
            return list(whole_stages)

    def run(self) -> None:
        with plain_errors():
            self.check()
            if self.job.settings.slurm.enabled and self.slurm_section:
                from tasks.cluster.slurm import run_on_slurm

                run_on_slurm(self.parts())
            elif self.is_part and self.parts():
                with claim_share(worker_count()) as self.job.workspace.share:
                    try:
                        self._work_and_repair()
                    finally:
                        if worker_count() > 1:  # This process ends with its task.
                            stop_helpers()

    # Parts.

    @property
    def cores(self) -> int:
        return self.job.workspace.share.cores

    @property
    def selectors(self) -> dict[str, Any]:
        chosen = {name: getattr(self, name, None) for name in SELECTORS}
        return {name: value for name, value in chosen.items() if value is not None}

    @property
    def is_part(self) -> bool:
        return all(name in self.selectors for name in SELECTORS if hasattr(self, name))

    @property
    def title(self) -> str:
        return " ".join([self.task_family, *(f"--{k} {v}" for k, v in self.selectors.items())])

    @property
    def failure_file(self) -> Path:
        job, settings = self.job, deciding_settings(self.job.settings)
        key = derive_key(str(job.location), settings, len(job.shards), self.title)
        return job.root / history.FAILURES / f"{self.task_family}-{key}.json"

    def arguments(self, **replaced: str) -> list[str]:
        """Return the arguments of the `luigi` command that runs this task alone."""
        values = {**self.job.flags._asdict(), **self.selectors, **replaced}
        words = ["--module", "pipeline", self.task_family]
        for name, value in values.items():
            for each in str(value).splitlines() if name == "config" else filter(None, [str(value)]):
                words += [f"--{name.replace('_', '-')}", each]
        return words

    @property
    def command(self) -> str:
        return shlex.join(["luigi", *self.arguments()])

    def walk(self, *, unfinished_only: bool) -> list[Stage]:
        """Return this task's parts and all that they depend on, inputs first."""
        seen: dict[Stage, None] = {}
        found: list[Stage] = []

        def visit(task: Stage) -> None:
            if task not in seen:
                seen[task] = None
                if not task.is_part:
                    for part in task.parts():
                        visit(part)
                elif not unfinished_only or task.remaining():
                    for before in task.inputs():
                        visit(before)
                    found.append(task)

        visit(self)
        return found

    def _whole_stage[S: Stage](self, task: S) -> S:
        """Return `task`, extended to all the shards, splits and streams that this task covers."""
        wide = [name for name in task.selectors if name not in self.selectors]
        left_out = (*Flags._fields, *wide, "force")
        own = {name: value for name, value in task.param_kwargs.items() if name not in left_out}
        return self.make_task(type(task), **own)

    def _discard_all(self) -> None:
        for part in self.parts():
            part.discard()
        self.job.is_forced = True

    def _work_and_repair(self) -> None:
        def work() -> None:
            if total := self.remaining():
                self.work(self._progress_callback(total))

        def rebuild() -> None:
            for task in self.walk(unfinished_only=True):
                if task != self:
                    task._work_and_repair()

        with_repair(work, rebuild)
        self.failure_file.unlink(missing_ok=True)

    def _progress_callback(self, total: int) -> Callable[[], None]:
        """Return a function that counts a finished unit on the terminal and on `luigid`'s page."""
        on_screen = self.job.progress.track(self.task_family, total, self.unit)
        done = 0

        def advance() -> None:
            nonlocal done
            done += 1
            on_screen()
            is_new_percent = 100 * done // total > 100 * (done - 1) // total
            if is_new_percent and getattr(self, "set_progress_percentage", None):
                self.set_progress_percentage(100 * done // total)
                self.set_status_message(f"{done} of {total} {self.unit}s")

        return advance


def _record_failure(task: Stage, error: object) -> None:
    uses_slurm = task.job.settings.slurm.enabled  # Then the jobs and `run_on_slurm` record it.
    if task.is_part and not uses_slurm:
        history.record_failure(task.failure_file, error)


def _report_dead_worker(task: Stage, error: object) -> None:
    """Report that a worker died, which Luigi logs only at a level that is off by default."""
    log(f"ERROR: {task.title} stopped, perhaps for lack of memory: {error}")
    _record_failure(task, error)


Stage.event_handler(luigi.Event.FAILURE)(_record_failure)
Stage.event_handler(luigi.Event.PROCESS_FAILURE)(_report_dead_worker)
