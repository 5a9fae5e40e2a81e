"""Run one function in several processes of this machine, joined in torch's process group."""

import multiprocessing
import os
import tempfile
from collections.abc import Callable
from datetime import timedelta
from multiprocessing.queues import SimpleQueue
from pathlib import Path

import torch
from torch import distributed
from torch.multiprocessing.spawn import ProcessException, spawn

from configs.errors import Depth2ActionError
from tasks.cluster.parallel import end_with_parent, stop_helpers

type Work = Callable[[int, Callable[[], None]], None]  # It takes a rank, and a progress callback.
type Messages = SimpleQueue[Exception | None]  # None stands for one unit of progress.

_TIMEOUT = timedelta(minutes=30)  # The others wait while rank 0 validates and saves.
_POLL_SECONDS = 0.1


def run_ranks(work: Work, count: int, advance: Callable[[], None], *, on_gpus: bool) -> None:
    """Call `work` for each of `count` ranks, and stop them all as soon as one fails.

    With several ranks the caller only supervises, since NCCL does not notice a dead peer.
    """
    if count == 1:
        work(0, advance)
        return
    messages: Messages = multiprocessing.get_context("spawn").SimpleQueue()
    with tempfile.TemporaryDirectory(prefix="depth2action-") as folder:
        store = Path(folder, "group").as_uri()
        arguments = work, count, store, on_gpus, messages, os.getpid()
        ranks = spawn(_run_rank, arguments, count, join=False)
        try:
            is_done = False
            while not is_done:
                is_done = ranks.join(_POLL_SECONDS)
                _relay(messages, advance)
        except ProcessException as error:
            _relay(messages, advance)
            cause = str(error).strip().splitlines()[-1]
            raise Depth2ActionError(f"A training process failed: {cause}") from error
        finally:
            for process in ranks.processes:
                process.kill()


def _relay(messages: Messages, advance: Callable[[], None]) -> None:
    while not messages.empty():
        if error := messages.get():
            raise error
        advance()


def _run_rank(
    rank: int,
    work: Work,
    count: int,
    store: str,
    on_gpus: bool,
    messages: Messages,
    supervisor: int,
) -> None:
    end_with_parent(supervisor)
    if on_gpus:
        torch.cuda.set_device(rank % torch.cuda.device_count())
    distributed.init_process_group("nccl" if on_gpus else "gloo", store, _TIMEOUT, count, rank)
    try:
        work(rank, lambda: messages.put(None))
    except (Depth2ActionError, OSError, MemoryError) as error:
        messages.put(error)
        raise
    finally:
        stop_helpers()
    distributed.destroy_process_group()
