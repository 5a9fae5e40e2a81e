"""Tiny videos, and ways to run the product as a user does."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import cv2
import h5py
import numpy as np

from configs.errors import DamagedArtifactError
from storage.weights import HubWeights

BIN = Path(sys.executable).parent
# The real networks, on inputs small enough for a run to take seconds.
TINY = (
    "depth.model=builtin depth.size=42 depth.map_size=28 features.frames=1 motion.length=3 "
    "stdn.window=4 codebook.dimensions=8 codebook.centers=8 run.batch_size=2 run.shards=2"
)
VIDEO_STAGES = ("frames", "depth", "normalized", "motion", "features")
CODECS = {".avi": "MJPG", ".mp4": "mp4v", ".mov": "mp4v", ".mkv": "mp4v", ".webm": "VP80"}


def fetch(name):
    return HubWeights.named(name).fetch()


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def write_video(path, frames, fps=30):
    path.parent.mkdir(parents=True, exist_ok=True)
    codec = cv2.VideoWriter.fourcc(*CODECS[path.suffix.lower()])
    writer = cv2.VideoWriter(str(path), codec, fps, frames[0].shape[1::-1], frames[0].ndim == 3)
    assert writer.isOpened()
    for frame in frames:
        writer.write(frame)
    writer.release()
    return path


def moving_shape(seed, kind="bar", count=7, shape=(48, 64)):
    """A bar that slides or a disc that grows, on a noisy background."""
    rng = np.random.default_rng(seed)
    background = rng.integers(90, 130, (*shape, 3), np.uint8)
    frames = []
    for index in range(count):
        frame, step = background.copy(), index % 20
        if kind == "bar":
            frame[:, 4 * step : 4 * step + 10] = 250
        else:
            cv2.circle(frame, (shape[1] // 2, shape[0] // 2), 6 + 2 * step, (10, 10, 10), -1)
        frames.append(frame)
    return frames


def make_dataset(root):
    """Two classes, with three training clips and one test clip of each."""
    for offset, kind in ((0, "bar"), (10, "disc")):
        for number, side in enumerate(["train"] * 3 + ["test"]):
            frames = moving_shape(offset + number, kind)
            write_video(root / side / kind / f"{kind}{number}.avi", frames)
    return root


class Project:
    """A folder in which a user runs the commands, with the dataset in `clips`."""

    def __init__(self, folder):
        self.folder = folder
        self.clips = folder / "clips"
        self.work = folder / "work"

    def flags(self, overrides="", dataset="clips"):
        return ["--dataset", str(dataset), "--set", f"{TINY} {overrides}".strip()]

    def start(self, task="RunDataset", *extra, overrides="", dataset="clips", **options):
        words = ["luigi", "--module", "pipeline", task, *self.flags(overrides, dataset), *extra]
        return self.popen(words, **options)

    def start_and_pause(self, pattern, *, files=1, writes=1, task="RunDataset", overrides=""):
        """Start a run, and return it once it has stopped itself: see pausing.py."""
        script = Path(__file__).with_name("pausing.py")
        words = [pattern, files, writes, "--module", "pipeline", task, *self.flags(overrides)]
        process = self.popen(["python", "-P", script, *words], start_new_session=True)
        state = os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        assert state.si_code == os.CLD_STOPPED, process.communicate()
        return process

    def kill_when(self, pattern, **options):
        process = self.start_and_pause(pattern, **options)
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate()

    def popen(self, words, env=None, **options):
        return subprocess.Popen(
            [BIN / words[0], *map(str, words[1:])],
            cwd=self.folder,
            env=os.environ | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **options,
        )

    def luigi(self, *arguments, ok=True, **options):
        return finish(self.start(*arguments, **options), ok=ok)

    def command(self, *words, ok=True, **options):
        return finish(self.popen(["depth2action", *words], **options), ok=ok)

    def stamps(self):
        """Every artifact, with what changes if it is written again."""
        files = (path for path in self.work.rglob("*.h5") if "results" not in path.parts)
        return {
            path.relative_to(self.work): (path.stat().st_ino, path.stat().st_mtime_ns)
            for path in files
        }

    def written_since(self, before):
        """By stage, the sorted names of the artifacts that are new or were written again."""
        written = {}
        for path, stamp in sorted(self.stamps().items()):
            if before.get(path) != stamp:
                written.setdefault(path.parts[0], []).append(path.name.split(".")[0])
        return written


def finish(process, *, ok=True):
    out, err = process.communicate(timeout=400)
    assert (process.returncode == 0) == ok, f"exit {process.returncode}\n{out}\n{err}"
    assert "Traceback" not in err, err
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def cut(path):
    """Keep the first half, up to the end of a line if it has lines."""
    data = path.read_bytes()
    half = data[: len(data) // 2]
    path.write_bytes(half[: half.rfind(b"\n") + 1] or half)


def corrupt(path):
    """Put zeros inside every dataset, or in the middle of a text, and keep the size."""
    data = bytearray(path.read_bytes())
    offsets = [len(data) // 2]
    if path.suffix == ".h5":
        offsets = []

        def add(_, item):
            if isinstance(item, h5py.Dataset) and item.chunks:
                chunks = map(item.id.get_chunk_info, range(item.id.get_num_chunks()))
                offsets.extend(chunk.byte_offset for chunk in chunks)

        with h5py.File(path) as file:
            file.visititems(add)
    for offset in offsets:
        data[offset : offset + 2] = bytes(2) if any(data[offset : offset + 2]) else b"\1\1"
    path.write_bytes(data)


def python_path(folder):
    """Return a PYTHONPATH that begins with `folder`."""
    return os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))


def results_folder(run):
    return Path(run.stdout.splitlines()[-1])


def results_of(run):
    return json.loads((results_folder(run) / "results.json").read_text())


def scores_of(run):
    with h5py.File(results_folder(run) / "scores.h5") as file:
        return file["split1/probabilities"][()]


def wait_for(condition, seconds=400):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return value


# Helper processes import what they run, and can't import a test's own module.


def square_and_pid(number):
    return number * number, os.getpid()


def fail_or_wait(item):
    if item == 0:
        raise DamagedArtifactError(Path("a.h5"))
    time.sleep(1000)
