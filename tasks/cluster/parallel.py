"""Spread work over the cores. This uses processes, because h5py runs one thread at a time.

The helper processes come from loky. They start afresh, so they inherit no threads or CUDA state,
and unlike multiprocessing's they do not run the user's script again. They are reused across calls.
"""

import atexit
import os
import signal
import threading
import time
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager
from functools import lru_cache
from itertools import batched
from tempfile import NamedTemporaryFile
from typing import Any

from configs.errors import Depth2ActionError
from tasks.cluster.hardware import keep_freed_memory

_RESULTS_AHEAD = 8  # How many may wait for the caller, for each helper.
_POLL_SECONDS = 0.1
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")
# With a safe path, a helper does not import a `select.py` from the user's folder as it starts.
_ENVIRONMENT = dict.fromkeys((*_THREAD_LIMITS, "PYTHONSAFEPATH"), "1")

_idle_pools: list[tuple[int, Any]] = []  # Each with its number of helpers.


def on_cores[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], cores: int, *, batch_size: int = 1
) -> Generator[Result]:
    """Work like `map`, in single-threaded helper processes that end when the caller does.

    The function and the items must be picklable. Arrays in the function are memory-mapped, so they
    may be large. Each submission costs about 0.3 ms, so quick items should go in batches.
    """
    if cores < 2 or len(items) <= batch_size:
        yield from map(function, items)
        return

    import joblib

    with NamedTemporaryFile(prefix=f"depth2action-{uuid.uuid4().hex}") as file:
        joblib.dump(function, file.name)
        with _helpers(cores) as pool:
            waiting: deque[Future[list[Result]]] = deque()
            for batch in batched(items, batch_size, strict=False):
                waiting.append(pool.submit(_run, file.name, batch))
                while waiting and (waiting[0].done() or len(waiting) > _RESULTS_AHEAD * cores):
                    yield from waiting.popleft().result()
            while waiting:
                yield from waiting.popleft().result()


@atexit.register
def stop_helpers() -> None:
    """End the idle helpers, which a worker process would otherwise wait for as it exits."""
    while _idle_pools:
        _idle_pools.pop()[1].shutdown(kill_workers=True)


@contextmanager
def _helpers(count: int) -> Iterator[Any]:
    """Yield a pool. It is kept for the next call, unless this one leaves work unfinished."""
    from joblib.externals.loky import ProcessPoolExecutor

    if _idle_pools and _idle_pools[-1][0] == count:
        _, pool = _idle_pools.pop()
    else:
        # loky replaces a helper that has grown by 300 MB, which is harmless.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs")
        pool = ProcessPoolExecutor(
            count, initializer=_start_helper, initargs=(os.getpid(),), env=_ENVIRONMENT
        )
    try:
        yield pool
    except BaseException as error:
        pool.shutdown(kill_workers=True)
        if isinstance(error, BrokenExecutor):
            raise Depth2ActionError(
                "A helper process was killed, most likely for lack of memory. "
                "Finished work is kept."
            ) from None
        raise
    _idle_pools.append((count, pool))


def _start_helper(caller: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    keep_freed_memory()
    end_with_parent(caller)


def end_with_parent(pid: int) -> None:
    """End this process once its parent process, `pid`, has ended."""

    def wait_and_exit() -> None:
        while os.getppid() == pid:
            time.sleep(_POLL_SECONDS)
        os._exit(1)

    threading.Thread(target=wait_and_exit, daemon=True).start()


@lru_cache(maxsize=1)
def _load(file: str) -> Callable[[Any], Any]:
    import joblib

    function: Callable[[Any], Any] = joblib.load(file, mmap_mode="r")
    return function


def _run(file: str, batch: Sequence[Any]) -> list[Any]:
    return list(map(_load(file), batch))
