"""Training in several processes stops, with the cause, when any of them fails."""

import os
import signal
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path

import pytest
import torch
from torch import distributed

from configs.errors import DamagedArtifactError, Depth2ActionError
from tasks.cluster.processes import run_ranks


def add_up_and_then(end, device, rank, advance):
    # NCCL lets two ranks share a GPU only if it takes them for different hosts.
    os.environ.update(NCCL_HOSTID=f"host{rank}", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
    total = torch.tensor([rank + 1.0], device=device)
    distributed.all_reduce(total)
    for _ in range(int(total)):
        advance()
    distributed.all_reduce(total)
    total.item()
    if rank == 1:
        end()
    threading.Event().wait()  # as a rank does that waits in NCCL for a dead one


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def find_damage():
    raise DamagedArtifactError("a.h5")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_a_dead_rank_stops_the_others(device):
    counted = []
    work = partial(add_up_and_then, die, device)
    with pytest.raises(Depth2ActionError, match=r"training process failed: .*SIGKILL"):
        run_ranks(work, 2, lambda: counted.append(1), on_gpus=device == "cuda")
    assert len(counted) == 6


def announce():
    print("training", flush=True)


def test_the_ranks_end_with_a_killed_command_that_ignores_ctrl_c():
    script = (
        "import functools, signal; from tests.tasks.test_processes import *;"
        "signal.signal(signal.SIGINT, signal.SIG_IGN);"
        "run_ranks(functools.partial(add_up_and_then, announce, 'cpu'), 2, int, on_gpus=False)"
    )
    options = {"cwd": Path(__file__).parents[2], "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **options) as command:
        assert command.stdout.readline() == b"training\n"
        command.kill()
        assert command.communicate(timeout=400)[0] == b""  # They hold the pipe open while alive.


def test_a_ranks_error_reaches_the_caller_as_it_is():
    with pytest.raises(DamagedArtifactError, match=r"a\.h5 is missing or damaged"):
        run_ranks(partial(add_up_and_then, find_damage, "cpu"), 2, lambda: None, on_gpus=False)
