"""Run one function in several processes of this machine, joined in torch's process group."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import torch
from torch import distributed
from torch.multiprocessing.spawn import ProcessContext, ProcessException, spawn

from configs.errors import Depth2ActionError

_PATIENCE = timedelta(minutes=30)  # the others wait while the first validates and saves


@contextmanager
def in_company(helper: Callable[[int], None], count: int, *, on_gpus: bool) -> Iterator[None]:
    """The block is rank 0, and `helper(rank)` the others. It must be possible to pickle it."""
    if count == 1:
        yield
        return
    with tempfile.TemporaryDirectory(prefix="depth2action-") as folder:
        group = Path(folder, "group").as_uri(), count, on_gpus
        others = spawn(_help, (helper, *group), count - 1, join=False)
        try:
            with _joined(0, *group):
                yield
            while not others.join():
                pass
        except (RuntimeError, ProcessException):
            _blame_any(others)
            raise
        finally:
            for process in others.processes:
                process.kill()


def _blame_any(others: ProcessContext) -> None:
    """A helper's end reaches the first process as a broken connection, which says little."""
    try:
        others.join(timeout=2)
    except ProcessException as error:
        cause = str(error).strip().splitlines()[-1]
        raise Depth2ActionError(f"A training process failed: {cause}") from error


def _help(index: int, helper: Callable[[int], None], store: str, count: int, on_gpus: bool) -> None:
    with _joined(index + 1, store, count, on_gpus):
        helper(index + 1)


@contextmanager
def _joined(rank: int, store: str, count: int, on_gpus: bool) -> Iterator[None]:
    if on_gpus:
        torch.cuda.set_device(rank)
    distributed.init_process_group("nccl" if on_gpus else "gloo", store, _PATIENCE, count, rank)
    try:
        yield
    finally:
        distributed.destroy_process_group()
