"""Make the bare `luigi` command quiet, run it without a daemon, and exit nonzero on failure.

These are defaults only: the user's own Luigi settings and flags win.
"""

import atexit
import gc
import logging
import multiprocessing
import os
import re
import sys
from collections.abc import Sequence
from types import TracebackType

import luigi

from configs.errors import Depth2ActionError
from tasks.cluster.workers import LOGGER
from tasks.running.progress import log

_OUR_TRACEBACK = re.compile(r".*^configs\.errors\.\w+: (.*)", re.DOTALL | re.MULTILINE)
_SCHEDULER = ("scheduler_host", "scheduler_port", "scheduler_url")
# With --workers, each task gets a new process. These are imported once for all of them.
_SLOW_IMPORTS = ["__main__", "pipeline", "cv2", "h5py", "torch"]


class _PlainMessages(logging.Filter):
    """Show our errors once each, without the traceback that Luigi puts around them."""

    def __init__(self) -> None:
        super().__init__()
        self._last = ""
        self._has_hidden_failure = False

    def exit_if_failed(self) -> None:
        """Luigi only logs an error in printing the results, and would then exit with 0."""
        if self._has_hidden_failure:
            os._exit(1)

    def filter(self, record: logging.LogRecord) -> bool:
        if record.getMessage().startswith("Error in event callback"):
            self._has_hidden_failure = True
        error = record.exc_info[1] if record.exc_info else None
        if isinstance(error, Depth2ActionError):
            message = str(error)
        elif isinstance(error, luigi.parameter.MissingParameterException):
            message = re.sub(
                r".*requires the '(\w+)' parameter.*", r"--\1 must be given", str(error)
            )
        elif match := _OUR_TRACEBACK.match(record.getMessage()):
            message = match[1].strip()
        else:
            return True
        is_repeat, self._last = message == self._last, message
        record.msg, record.args, record.exc_info = message, (), None
        record.levelno, record.levelname = logging.ERROR, "ERROR"
        if sys.stderr.isatty():
            print("\r\x1b[K", end="", file=sys.stderr)
        return not is_repeat


def is_luigi_command() -> bool:
    """Return whether this process is `luigi --module pipeline ...`."""
    return bool(re.search(r"--module[ =]pipeline( |$)", " ".join(sys.argv)))


def install(words: Sequence[str]) -> None:
    """Set the defaults for a Luigi command with these arguments."""
    gc.freeze()  # Searching the imported modules for garbage takes a fifth of a quick command.
    config = luigi.configuration.get_config()

    def is_set(section: str, option: str) -> bool:
        return any(config.has_option(section, name) for name in (option, option.replace("_", "-")))

    def is_given(option: str) -> bool:
        flag = "--" + option.replace("_", "-")
        in_file = is_set("core", option) or is_set("core", f"default_{option}")
        return in_file or any(word.startswith(flag) for word in words)

    has_daemon = any(map(is_given, _SCHEDULER))
    defaults = {
        ("core", "local_scheduler"): not has_daemon,
        ("core", "log_level"): "WARNING",
        ("core", "no_lock"): True,  # The lock ignores the folder, and overlapping runs are safe.
        ("retcode", "task_failed"): 1,
        ("retcode", "scheduling_error"): 2,
        ("retcode", "missing_data"): 1,
        # With a daemon, it is no failure if other hosts are running the remaining tasks.
        ("retcode", "not_run"): int(not has_daemon),
    }
    for (section, option), value in defaults.items():
        if not is_set(section, option):
            config.set(section, option, str(value))
    messages = _PlainMessages()
    logging.getLogger(LOGGER).addFilter(messages)
    atexit.register(messages.exit_if_failed)
    sys.excepthook = _quiet_interrupt

    multiprocessing.set_forkserver_preload(_SLOW_IMPORTS)
    # These two settings are for multiprocessing's helper processes. Otherwise those would import
    # a `signal.py` from the user's folder, and warn of leaked locks after a kill.
    os.environ.setdefault("PYTHONSAFEPATH", "1")
    sys.warnoptions.append("ignore:resource_tracker:UserWarning")


def _quiet_interrupt(
    kind: type[BaseException], error: BaseException, trace: TracebackType | None
) -> None:
    if kind is KeyboardInterrupt:
        log("Stopped. The same command carries on from here.")
    else:
        sys.__excepthook__(kind, error, trace)
