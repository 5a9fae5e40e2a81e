"""Spread work on videos over the cores. It takes processes, as h5py lets one thread in at once."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import BrokenExecutor, Future
from typing import Any

from configs.errors import Depth2ActionError
from tasks.cluster.hardware import keep_freed_memory

_AHEAD = 8  # results that may wait for the caller, for each process
_call: Callable[[int], Any]


def on_cores[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], cores: int, *, at_once: int = 1
) -> Generator[Result]:
    """`map`, in forked processes with one thread each. They end when the caller does, however.

    Handing over costs a third of a millisecond, so quick items should go several `at_once`.
    """
    from concurrent.futures import ProcessPoolExecutor

    import cv2
    from threadpoolctl import threadpool_limits

    starts = range(0, len(items), at_once)
    workers = min(cores, len(starts))
    if workers < 2:
        yield from map(function, items)
        return

    lifeline, held = os.pipe()
    pool = ProcessPoolExecutor(
        workers,
        multiprocessing.get_context("fork"),
        initializer=_begin,
        initargs=(
            lambda start: list(map(function, items[start : start + at_once])),
            lifeline,
            held,
        ),
    )
    threads = cv2.getNumThreads()
    try:
        cv2.setNumThreads(1)  # a fork must not inherit a pool of threads that it does not have
        with threadpool_limits(1):
            waiting: deque[Future[list[Result]]] = deque(
                [pool.submit(_run, 0)]
            )  # this forks them all
        cv2.setNumThreads(threads)
        for start in starts[1:]:
            waiting.append(pool.submit(_run, start))
            while waiting and (waiting[0].done() or len(waiting) > _AHEAD * workers):
                yield from waiting.popleft().result()
        while waiting:
            yield from waiting.popleft().result()
        pool.shutdown()
    except BrokenExecutor:
        raise Depth2ActionError(
            "A helper process was killed, most likely for lack of memory. Finished work is kept."
        ) from None
    finally:
        os.close(held)
        os.close(lifeline)
        pool.shutdown()


def _begin(call: Callable[[int], Any], lifeline: int, held: int) -> None:
    global _call
    _call = call
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.close(held)
    keep_freed_memory()

    def end_with_caller() -> None:
        os.read(lifeline, 1)
        os._exit(1)

    threading.Thread(target=end_with_caller, daemon=True).start()


def _run(start: int) -> Any:
    return _call(start)
