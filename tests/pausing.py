"""The `luigi` command, which stops all its processes at a given moment, once.

    python pausing.py PATTERN FILES WRITES LUIGI_ARGUMENTS...

The moment is the WRITES-th write to an artifact after FILES files match PATTERN. So a test can
interrupt a run there on a machine of any speed.
"""

import fcntl
import os
import signal
import sys
from functools import partial
from pathlib import Path

from luigi.cmdline import luigi_run

from tasks.cluster import parallel

pattern, files, writes = sys.argv[1:4]
countdown = Path(".writes-left")  # Its size counts the writes that are left.


def watch_writes(then=None, *arguments):
    from storage.cache.artifacts import _DeferredErrorFile

    write = _DeferredErrorFile.write

    def write_and_perhaps_stop(sink, data):
        with countdown.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            left = len(file.read())
            if left and len(list(Path().glob(pattern))) >= int(files):
                file.truncate(left - 1)
                if left == 1:
                    os.killpg(0, signal.SIGSTOP)
        return write(sink, data)

    _DeferredErrorFile.write = write_and_perhaps_stop
    if then:
        from tasks.cluster import parallel

        getattr(parallel, then)(*arguments)


countdown.write_bytes(bytes(int(writes)))
watch_writes()
parallel._start_helper = partial(watch_writes, "_start_helper")
luigi_run(sys.argv[4:])
