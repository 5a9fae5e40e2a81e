"""Luigi's worker processes: how many there are, and how a task reaches one.

Python starts them afresh instead of forking, so they inherit nothing from the command.
"""

import atexit
import inspect
import logging
import multiprocessing
from functools import cache
from importlib import import_module
from logging.handlers import QueueHandler, QueueListener
from multiprocessing.context import get_spawning_popen
from multiprocessing.queues import Queue
from typing import Any, NamedTuple

import luigi
from luigi.task_register import Register
from luigi.worker import Worker

LOGGER = "luigi-interface"


class Sender(NamedTuple):
    """What a new process has to know about the one that sent it a task."""

    workers: int
    log_level: int
    log_records: Queue[logging.LogRecord]


_sender: Sender | None = None


def worker_count() -> int:
    """Return how many tasks run at once in the current `luigi` command or `luigi.build` call."""
    # Luigi's settings leave out what `luigi.build` was given, so only its worker knows.
    frame = inspect.currentframe()
    while frame:
        if isinstance(worker := frame.f_locals.get("self"), Worker):
            return int(worker.worker_processes)
        frame = frame.f_back
    return _sender.workers if _sender else 1


def is_worker_process() -> bool:
    """Return whether this process was started in order to run a task."""
    return _sender is not None


class Uncached(Register):
    """Turn off Luigi's reuse of task objects, which would keep an outdated view of a dataset."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return type.__call__(cls, *args, **kwargs)


class PortableTask(luigi.Task, metaclass=Uncached):
    """A task that is sent to another process as its parameters."""

    def __getstate__(self) -> dict[str, Any] | None:
        """Return the attributes that go with the parameters, if any."""
        return None

    def __reduce__(self) -> tuple[Any, ...]:
        sender = None
        if get_spawning_popen():  # A process is starting, to run this task.
            level = logging.getLogger(LOGGER).getEffectiveLevel()
            sender = Sender(worker_count(), level, _log_records())
        return _receive, (type(self), self.param_kwargs, sender), self.__getstate__()


@cache
def _log_records() -> Queue[logging.LogRecord]:
    """Return a queue on which workers log, through whatever handlers this process has."""
    records: Queue[logging.LogRecord] = multiprocessing.get_context("spawn").Queue()
    listener = QueueListener(records, logging.getLogger(LOGGER))  # type: ignore[arg-type]
    listener.start()
    atexit.register(listener.stop)
    return records


def _receive(
    kind: type[PortableTask], parameters: dict[str, Any], sender: Sender | None
) -> PortableTask:
    global _sender
    import_module("pipeline")  # It registers every task, and prints their results and errors.
    if sender and not _sender:
        _sender = sender
        logger = logging.getLogger(LOGGER)
        logger.setLevel(sender.log_level)
        logger.handlers, logger.propagate = [QueueHandler(sender.log_records)], False
    return kind(**parameters)
