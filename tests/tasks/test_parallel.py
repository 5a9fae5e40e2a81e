import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from configs.errors import DamagedArtifactError, Depth2ActionError
from tasks.cluster.parallel import on_cores
from tests.support import wait_for


@pytest.mark.parametrize("at_once", [1, 7])
def test_results_keep_their_order_and_come_from_other_processes(at_once):
    found = list(on_cores(lambda n: (n * n, os.getpid()), range(100), 3, at_once=at_once))
    assert [square for square, _ in found] == [n * n for n in range(100)]
    assert os.getpid() not in {pid for _, pid in found}


def test_an_error_arrives_whole_and_stops_the_other_processes():
    def work(item):
        if item == 0:
            raise DamagedArtifactError(Path("a.h5"))
        time.sleep(1000)

    before = psutil.Process().children()
    with pytest.raises(DamagedArtifactError, match=r"^a\.h5 is missing or damaged$") as caught:
        list(on_cores(work, range(4), 2))
    assert caught.value.path == Path("a.h5")
    assert psutil.Process().children() == before


def test_a_killed_helper_is_an_error_and_not_a_hang():
    with pytest.raises(Depth2ActionError, match="lack of memory"):
        list(on_cores(lambda _: os.kill(os.getpid(), signal.SIGKILL), range(4), 2))


def test_helpers_end_with_a_killed_caller():
    script = "import time; from tasks.cluster.parallel import *; list(on_cores(time.sleep, [1000] * 2, 2))"
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as caller:
        wait_for(lambda: len(psutil.Process(caller.pid).children()) == 2)
        caller.kill()
        assert caller.communicate(timeout=400)[0] == b""  # they hold the pipe open while they live
