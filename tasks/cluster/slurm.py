"""Submit a stage's unfinished parts to Slurm as a job array, and wait for them."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import submitit

from configs.errors import Depth2ActionError
from configs.settings import Resources
from storage.cache.atomic import write_json
from storage.cache.keys import derive_key
from tasks.running import history
from tasks.running.part import Part
from tasks.running.progress import log

_POLL_SECONDS = (1, 20)  # The interval grows from the first value to the second.


def run_on_slurm(parts: Sequence[Part]) -> None:
    """Run each part's `luigi` command as a job. Only attempts with no progress use up retries."""
    if not shutil.which("sbatch"):
        raise Depth2ActionError("slurm.enabled is set, and this machine has no sbatch command")
    job, first = parts[0].job, parts[0]
    left = {part: count for part in parts if (count := part.remaining())}
    advance = job.progress.track(first.task_family, sum(left.values()), first.unit)
    failed_attempts: Counter[Part] = Counter()
    failures = []
    running: dict[str, tuple[Part, submitit.Job[Any]]] = {}
    waiting, pause = list(left), float(_POLL_SECONDS[0])

    job_name = f"depth2action-{first.task_family}-{uuid.uuid4().hex[:8]}"
    with _cancelling(job_name):
        while waiting or running:
            if waiting:
                for part, submitted in zip(waiting, _submit(waiting, job_name), strict=True):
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
                if left[part] >= before:
                    failed_attempts[part] += 1
                reason = history.read_failure(part.failure_file)
                if not reason:
                    stderr = submitted.paths.stderr
                    reason = f"Slurm job {name} died, timed out or saw other videos: see {stderr}"
                    history.record_failure(part.failure_file, reason)
                if failed_attempts[part] > job.settings.slurm.retries:
                    failures.append(f"{part.title} failed: {reason}")
                else:
                    log(f"{part.title}: {reason}. Trying again.")
                    waiting.append(part)
    if failures:
        raise Depth2ActionError("\n".join(failures))


def _submit(parts: Sequence[Part], job_name: str) -> list[submitit.Job[Any]]:
    job, stage = parts[0].job, parts[0]
    resources: Resources = getattr(job.settings.slurm, str(stage.slurm_section))
    executor = submitit.SlurmExecutor(job.root / "slurm" / "%j", max_num_timeout=0)
    gpus = 0 if job.settings.run.device == "cpu" else resources.gpus
    executor.update_parameters(
        job_name=job_name,
        partition=resources.partition,
        cpus_per_task=resources.cpus,
        mem=f"{round(resources.memory_gb * 1024)}M",
        time=resources.minutes,
        gres=f"gpu:{gpus}" if gpus else None,
        array_parallelism=job.settings.slurm.max_jobs,
        signal_delay_s=1,
        wckey=None,
        setup=["export PYTHONSAFEPATH=1"],  # A user's own `models` must not hide ours.
        additional_parameters=resources.options,
    )
    # The jobs get the settings as they are now, whatever happens to the user's file meanwhile.
    settings = job.settings.model_dump(mode="json", exclude={"slurm"})
    config = job.root / "slurm" / f"settings-{derive_key(settings)}.yaml"
    write_json(config, settings)
    try:
        with executor.batch():
            jobs = []
            for part in parts:
                part.failure_file.unlink(missing_ok=True)
                arguments = part.arguments(config=str(config), set="")
                command = [sys.executable, "-m", "luigi", *arguments, "--local-scheduler"]
                jobs.append(executor.submit(subprocess.check_call, command))
    except submitit.core.utils.FailedJobError as error:
        raise Depth2ActionError(
            f"Slurm refused {stage.task_family}, with the resources in "
            f"slurm.{stage.slurm_section}: {str(error).strip()}"
        ) from error
    log(f"{stage.task_family}: Slurm job {jobs[0].job_id.partition('_')[0]}, of {len(jobs)} parts")
    return jobs


def _ended(names: list[str]) -> list[str]:
    """Return the jobs that have left the queue, or none if the controller is down.

    This uses `squeue`, because `sacct` needs accounting to be enabled.
    """
    command = ["squeue", "--noheader", "--all", "--array", "--format=%i", f"--user={os.getuid()}"]
    environment = {k: v for k, v in os.environ.items() if not k.startswith("SQUEUE_")}
    answer = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    queued = set(answer.stdout.split())
    return [] if answer.returncode else [name for name in names if name not in queued]


@contextmanager
def _cancelling(job_name: str) -> Iterator[None]:
    """Cancel the jobs on Ctrl-C, `kill` or a hangup. Go by name, as their ids may not be known."""
    caught = []
    if threading.current_thread() is threading.main_thread():
        signals = signal.SIGTERM, signal.SIGHUP
        caught = [number for number in signals if signal.getsignal(number) == signal.SIG_DFL]
    for number in caught:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    except BaseException as error:
        subprocess.run(["scancel", f"--name={job_name}", f"--user={os.getuid()}"], check=False)
        if isinstance(error, KeyboardInterrupt):
            log("Cancelled the Slurm jobs")
        raise
    finally:
        for number in caught:
            signal.signal(number, signal.SIG_DFL)
