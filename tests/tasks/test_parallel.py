import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path
from subprocess import PIPE

import numpy as np
import psutil
import pytest

from configs.errors import DamagedArtifactError, Depth2ActionError
from tasks.cluster.parallel import on_cores, stop_helpers
from tests.support import fail_or_wait, square_and_pid, wait_for


def helpers(pid=None):
    children = psutil.Process(pid).children()
    return [child for child in children if "LokyProcess" in " ".join(child.cmdline())]


@pytest.mark.parametrize("batch_size", [1, 7])
def test_results_keep_their_order_and_come_from_other_processes(batch_size):
    found = list(on_cores(square_and_pid, range(100), 2, batch_size=batch_size))
    assert [square for square, _ in found] == [n * n for n in range(100)]
    assert os.getpid() not in {pid for _, pid in found}


def test_a_functions_large_arrays_reach_the_helpers():
    squares = np.arange(10**6) ** 2
    assert list(on_cores(partial(np.take, squares), [3, 999], 2)) == [9, 999**2]


def test_an_error_arrives_whole_and_stops_the_other_processes():
    stop_helpers()
    with pytest.raises(DamagedArtifactError, match=r"^a\.h5 is missing or damaged$") as caught:
        list(on_cores(fail_or_wait, range(4), 2))
    assert caught.value.path == Path("a.h5")
    assert helpers() == []


def test_a_killed_helper_is_an_error_and_not_a_hang():
    with pytest.raises(Depth2ActionError, match="lack of memory"):
        list(on_cores(signal.raise_signal, [signal.SIGKILL] * 4, 2))


def test_helpers_neither_fork_nor_run_the_script_again_and_end_with_a_killed_caller(tmp_path):
    (tmp_path / "script.py").write_text(
        "import os, time\n"
        "from tasks.cluster.parallel import on_cores\n"
        "os.fork = None\n"
        "print('began', flush=True)\n"
        "list(on_cores(time.sleep, [1000] * 2, 2))\n"
    )
    with subprocess.Popen([sys.executable, tmp_path / "script.py"], stdout=PIPE) as caller:
        wait_for(lambda: len(helpers(caller.pid)) == 2)
        caller.kill()
        assert caller.communicate(timeout=400)[0] == b"began\n"  # A live helper holds the pipe.
