"""This process's share of the machine, when Luigi runs several workers on it."""

import ctypes
import os
import platform
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

_GPU_GIGAFLOPS = 60_000  # This is a guess, for mixed precision.
_SHARE_OF_PEAK = 0.6


def available_cores() -> int:
    """Return how many cores this process may use, given Slurm, taskset and OMP_NUM_THREADS."""
    allowed = os.process_cpu_count() or 1
    limits = (os.environ.get(name, "") for name in ("OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK"))
    return max(min([allowed, *(int(limit) for limit in limits if limit.isdigit())]), 1)


def gigaflops_per_second(device: str) -> tuple[float, str]:
    """Return a rough training speed, and a description of the hardware."""
    import numpy as np

    if device != "cpu" and (gpus := _count_usable_gpus()):
        plural = "s" if gpus > 1 else ""
        return gpus * _GPU_GIGAFLOPS, f"{gpus} recent GPU{plural}"
    matrix = np.ones((1000, 1000), np.float32)  # Squaring it takes 2 gigaflops.
    seconds = min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=5))
    return _SHARE_OF_PEAK * 2 / seconds, "this machine, with no GPU"


def _count_usable_gpus() -> int:
    """Count in a subprocess, because a process that has started CUDA can't fork CUDA workers."""
    code = "from models.gpus import usable_gpus; print(usable_gpus())"
    return int(subprocess.check_output([sys.executable, "-P", "-c", code]))


def keep_freed_memory() -> None:
    """Stop glibc from returning large arrays to the kernel, which causes repeated page faults."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, arena_max = -1, -3, -8
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 2**30)
        mallopt(mmap_threshold, 2**28)
        mallopt(arena_max, 1)


@dataclass(frozen=True)
class Share:
    cores: int = field(default_factory=available_cores)
    slot: int = 0


@contextmanager
def claim_share(workers: int) -> Iterator[Share]:
    """Lock the lowest slot that is free among this user's workers on this machine."""
    if workers <= 1:
        yield Share()
        return
    import fcntl

    folder = Path(tempfile.gettempdir(), f"depth2action-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    for slot in count():
        with (folder / f"slot{slot}").open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            yield Share(max(available_cores() // workers, 1), slot)
            return
