"""The `luigi` command, which stops all its processes at a given moment, once.

    python pausing.py PATTERN FILES WRITES LUIGI_ARGUMENTS...

The moment is the WRITES-th write to an artifact after FILES files match PATTERN. So a test can
interrupt a run there on a machine of any speed.
"""

import os
import signal
import sys
from multiprocessing import get_context
from pathlib import Path

from luigi.cmdline import luigi_run

from storage.cache.artifacts import _Sink

pattern, files, writes = sys.argv[1:4]
writes_left = get_context("fork").Value("i", int(writes))
write = _Sink.write


def write_and_perhaps_stop(sink, data):
    with writes_left.get_lock():
        if writes_left.value and len(list(Path().glob(pattern))) >= int(files):
            writes_left.value -= 1
            if not writes_left.value:
                os.killpg(0, signal.SIGSTOP)
    return write(sink, data)


_Sink.write = write_and_perhaps_stop
luigi_run(sys.argv[4:])
