"""One progress line for each stage, shared by the worker processes of a run."""

import multiprocessing
import shutil
import sys
import time
from collections.abc import Callable
from multiprocessing.context import get_spawning_popen
from typing import Any

_LOG_SECONDS = 30


def log(message: str) -> None:
    """Print a message to standard error, replacing any progress line."""
    clear_line = "\r\x1b[K" if sys.stderr.isatty() else ""
    print(clear_line + message, file=sys.stderr, flush=True)


class Meter:
    """A count with its rate and time left. A terminal gets a live bar, and a log a few lines."""

    def __init__(self, title: str, total: int, unit: str) -> None:
        self.title, self.total, self.unit = title, total, unit
        # It holds the count so far, the start time, and the time of the last display.
        self._state: Any = multiprocessing.Array("d", 3)

    def begin(self) -> None:
        with self._state.get_lock():
            if not self._state[1]:
                self._state[1:] = [time.time()] * 2
                self._show(0, 0)

    def advance(self) -> None:
        with self._state.get_lock():
            self._state[0] += 1
            done, begun, shown = self._state[:]
            now = time.time()
            if done == self.total or now - shown > (0.1 if sys.stderr.isatty() else _LOG_SECONDS):
                self._state[2] = now
                self._show(int(done), now - begun)

    def _show(self, done: int, seconds: float) -> None:
        from tqdm import tqdm

        live = sys.stderr.isatty()
        if done <= self.total and (live or done):
            width = min(shutil.get_terminal_size().columns - 1, 110) if live else 100
            title = f"{self.title:<17}"
            line = tqdm.format_meter(done, self.total, seconds, width, title, not live, self.unit)
            end = "" if live and done < self.total else "\n"
            print("\r" + line if live else line, end=end, file=sys.stderr, flush=True)


class Progress:
    def __init__(self) -> None:
        self._meters: dict[str, Meter] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Share the counts only with a process that is starting. Other copies count separately."""
        can_share = get_spawning_popen() and multiprocessing.get_start_method() != "fork"
        return {"_meters": self._meters if can_share else {}}

    def expect(self, title: str, total: int, unit: str) -> None:
        """Register a stage's total. Call this before the workers start, so that they share it."""
        self._meters[title] = Meter(title, total, unit)

    def track(self, title: str, total: int, unit: str) -> Callable[[], None]:
        """Return a function to call after each item. `total` is used if `expect` gave none."""
        meter = self._meters.get(title) or Meter(title, total, unit)
        meter.begin()
        return meter.advance
