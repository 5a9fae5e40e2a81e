"""Send a stage's unfinished parts to Slurm as a job array, and see them through."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import submitit

from configs.errors import Depth2ActionError
from configs.settings import Resources
from tasks import history
from tasks.progress import say
from tasks.stage import Stage

_POLL_SECONDS = (1, 20)  # it grows from the first to the second


def run_on_slurm(parts: Sequence[Stage]) -> None:
    """Each job runs the `luigi` command of one part. Only attempts that achieve nothing count."""
    if not shutil.which("sbatch"):
        raise Depth2ActionError("slurm.enabled is set, and this machine has no sbatch command")
    job, first = parts[0].job, parts[0]
    left = {part: count for part in parts if (count := part.remaining())}
    advance = job.progress.track(first.task_family, sum(left.values()), first.unit)
    fruitless: Counter[Stage] = Counter()
    failures = []
    running: dict[str, tuple[Stage, submitit.Job[Any]]] = {}
    waiting, pause = list(left), float(_POLL_SECONDS[0])

    with _cancelling(running):
        while waiting or running:
            if waiting:
                for part, submitted in zip(waiting, _submit(waiting), strict=True):
                    running[submitted.job_id] = part, submitted
                waiting = []
            time.sleep(pause)
            pause = min(1.1 * pause, _POLL_SECONDS[1])
            for name in _ended(list(running)):
                part, submitted = running.pop(name)
                before, left[part] = left[part], part.remaining()
                for _ in range(before - left[part]):
                    advance()
                if not left[part]:
                    continue
                fruitless[part] += left[part] >= before
                reason = history.read_failure(part.failure_file)
                if not reason:
                    reason = (
                        f"Slurm job {name} died or ran out of time: see {submitted.paths.stderr}"
                    )
                    history.record_failure(part.failure_file, reason)
                if fruitless[part] > job.settings.slurm.retries:
                    failures.append(f"{part.title} failed: {reason}")
                else:
                    say(f"{part.title}: {reason}. Trying again.")
                    waiting.append(part)
    if failures:
        raise Depth2ActionError("\n".join(failures))


def _submit(parts: Sequence[Stage]) -> list[submitit.Job[Any]]:
    job, stage = parts[0].job, parts[0]
    resources: Resources = getattr(job.settings.slurm, str(stage.needs))
    executor = submitit.SlurmExecutor(job.root / "slurm" / "%j", max_num_timeout=0)
    gpus = 0 if job.settings.run.device == "cpu" else resources.gpus
    executor.update_parameters(
        job_name=f"depth2action-{stage.task_family}",
        partition=resources.partition,
        cpus_per_task=resources.cpus,
        mem=f"{round(resources.memory_gb * 1024)}M",
        time=resources.minutes,
        gres=f"gpu:{gpus}" if gpus else None,
        array_parallelism=job.settings.slurm.max_jobs,
        signal_delay_s=1,
        wckey=None,
        setup=["export PYTHONSAFEPATH=1"],  # or a `models` in the user's folder would hide ours
        additional_parameters=resources.options,
    )
    overrides = f"{job.flags.set} slurm.enabled=false"
    try:
        with executor.batch():
            jobs = []
            for part in parts:
                part.failure_file.unlink(missing_ok=True)
                command = [sys.executable, "-m", "luigi", *part.arguments(set=overrides)]
                jobs.append(executor.submit(subprocess.check_call, [*command, "--local-scheduler"]))
    except submitit.core.utils.FailedJobError as error:
        raise Depth2ActionError(
            f"Slurm refused {stage.task_family}, with the resources in slurm.{stage.needs}: "
            f"{str(error).strip()}"
        ) from error
    say(f"{stage.task_family}: Slurm job {jobs[0].job_id.partition('_')[0]}, of {len(jobs)} parts")
    return jobs


def _ended(names: list[str]) -> list[str]:
    """Asks the queue, since `sacct` needs accounting. A controller that is down ends nothing."""
    command = ["squeue", "--noheader", "--all", "--array", "--format=%i", f"--user={os.getuid()}"]
    environment = {k: v for k, v in os.environ.items() if not k.startswith("SQUEUE_")}
    answer = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    queued = set(answer.stdout.split())
    return [] if answer.returncode else [name for name in names if name not in queued]


@contextmanager
def _cancelling(running: dict[str, Any]) -> Iterator[None]:
    """Cancel what is still `running` on the way out: by Ctrl-C, `kill` or a closed terminal."""
    is_main = threading.current_thread() is threading.main_thread()
    caught = [s for s in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(s) == signal.SIG_DFL]
    for number in caught * is_main:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        if running:
            subprocess.run(["scancel", *{name.partition("_")[0] for name in running}], check=False)
            say(f"Cancelled {len(running)} Slurm jobs")
        for number in caught * is_main:
            signal.signal(number, signal.SIG_DFL)
