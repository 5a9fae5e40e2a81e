"""Send a stage's unfinished parts to Slurm as a job array, and see them through."""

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
from tasks.running.progress import say

_POLL_SECONDS = (1, 20)  # it grows from the first to the second


def run_on_slurm(parts: Sequence[Part]) -> None:
    """Each job runs the `luigi` command of one part. Only attempts that achieve nothing count."""
    if not shutil.which("sbatch"):
        raise Depth2ActionError("slurm.enabled is set, and this machine has no sbatch command")
    job, first = parts[0].job, parts[0]
    left = {part: count for part in parts if (count := part.remaining())}
    advance = job.progress.track(first.task_family, sum(left.values()), first.unit)
    fruitless: Counter[Part] = Counter()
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
                fruitless[part] += left[part] >= before
                reason = history.read_failure(part.failure_file)
                if not reason:
                    log = submitted.paths.stderr
                    reason = f"Slurm job {name} died, timed out or saw other videos: see {log}"
                    history.record_failure(part.failure_file, reason)
                if fruitless[part] > job.settings.slurm.retries:
                    failures.append(f"{part.title} failed: {reason}")
                else:
                    say(f"{part.title}: {reason}. Trying again.")
                    waiting.append(part)
    if failures:
        raise Depth2ActionError("\n".join(failures))


def _submit(parts: Sequence[Part], job_name: str) -> list[submitit.Job[Any]]:
    job, stage = parts[0].job, parts[0]
    resources: Resources = getattr(job.settings.slurm, str(stage.needs))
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
        setup=["export PYTHONSAFEPATH=1"],  # or a `models` in the user's folder would hide ours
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
def _cancelling(job_name: str) -> Iterator[None]:
    """Cancel the jobs on Ctrl-C, `kill` or a closed terminal. By name: an id may be on its way."""
    is_main = threading.current_thread() is threading.main_thread()
    caught = [s for s in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(s) == signal.SIG_DFL]
    for number in caught * is_main:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    except BaseException as error:
        subprocess.run(["scancel", f"--name={job_name}", f"--user={os.getuid()}"], check=False)
        if isinstance(error, KeyboardInterrupt):
            say("Cancelled the Slurm jobs")
        raise
    finally:
        for number in caught * is_main:
            signal.signal(number, signal.SIG_DFL)
