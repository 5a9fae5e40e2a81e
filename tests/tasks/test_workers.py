"""Luigi's worker processes, which Python starts afresh."""

import json
import os
import pickle
import re
import signal

import pytest

from pipeline import ExtractFrames, RunDataset, TrainDepth
from tasks.cluster.hardware import available_cores
from tests.support import TINY, finish, python_path, wait_for

pytestmark = pytest.mark.luigi

BUILD = f"""
import json, multiprocessing, os, sys
import luigi

if __name__ == "__main__":
    multiprocessing.set_start_method(sys.argv[1])

from pipeline import ExtractFrames

@ExtractFrames.event_handler(luigi.Event.SUCCESS)
def tell(task):
    if task.is_part:
        os.write(2, f"share {{task.job.workspace.share.cores}}\\n".encode())

if __name__ == "__main__":
    assert multiprocessing.get_start_method() == sys.argv[1]
    task = ExtractFrames(dataset="clips", set="{TINY}")
    assert luigi.build([task], workers=2, local_scheduler=True, log_level="ERROR")
"""

LOG_TO_A_NEW_FILE = """
[loggers]
keys = root
[handlers]
keys = file
[formatters]
keys =
[logger_root]
level = INFO
handlers = file
[handler_file]
class = FileHandler
args = ("run.log", "w")
"""

BLOCK = """
import contextlib, os, pathlib, threading
from tasks.steps.frames import FramesStep

def wait(step, videos):
    pathlib.Path(f"{os.getpid()}.began").touch()
    threading.Event().wait()

def forever(process):
    FramesStep.run = wait
    return contextlib.nullcontext()
"""


def test_a_task_is_pickled_as_its_parameters(project):
    for task in (RunDataset(dataset=project.clips, set="seed=3"), TrainDepth(pairs="a")):
        assert pickle.loads(pickle.dumps(task)) == task


def test_a_sent_task_keeps_the_settings_and_videos_that_the_run_began_with(project):
    config = project.folder / "mine.yaml"
    config.write_text(json.dumps({"frames": {"fps": 5}}))
    root = ExtractFrames(dataset=project.clips, work_dir=project.work, config=config, set=TINY)
    part = root.requires()[0]
    sent = pickle.dumps(part)
    config.write_text(json.dumps({"frames": {"fps": 10}}))
    next(project.clips.glob("*/*/*")).unlink()
    received = pickle.loads(sent)
    assert received.artifacts() == part.artifacts()
    assert (received.is_root, received.root, received.root.is_root) == (False, root, True)


def test_importing_the_package_chooses_no_start_method(project):
    code = "import multiprocessing as m, pipeline; print(m.get_start_method(allow_none=True))"
    assert finish(project.popen(["python", "-c", code])).stdout == "None\n"


@pytest.mark.parametrize("start_method", ["forkserver", "spawn", "fork"])
def test_each_worker_of_luigi_build_gets_its_share_of_the_cores(project, start_method):
    (project.folder / "script.py").write_text(BUILD)
    run = finish(project.popen(["python", "script.py", start_method]))
    assert re.findall(r"share (\d+)", run.stderr) == [str(max(available_cores() // 2, 1))] * 2
    assert len(project.stamps()) == 8


@pytest.mark.parametrize("extra", [[], ["--parallel-scheduling"]])
def test_two_workers_say_everything_once(project, extra):
    (project.folder / "models").mkdir()
    for name in ("models/__init__.py", "select.py"):
        (project.folder / name).write_text("raise SystemExit('the wrong module')")
    run = project.luigi("ExtractFrames", "--workers", "2", *extra)
    assert run.stderr.count("8 videos in") == run.stderr.count("ExtractFrames is done.") == 1
    assert run.stdout == f"{next(project.work.glob('frames/*'))}\n"
    if not extra:
        assert run.stderr.count(" 8/8 ") == 1  # The workers share one count.


def test_a_workers_error_is_plain_and_is_recorded(project):
    project.work.mkdir()
    (project.work / "frames").touch()
    run = project.luigi("ExtractFrames", "--workers", "2", ok=False)
    assert run.returncode == 1
    assert re.search(r"^ERROR: .*Not a directory.*Finished work is kept", run.stderr, re.MULTILINE)
    assert len(list(project.work.glob("failures/*"))) == 2


def test_workers_log_through_the_commands_own_handlers(project):
    (project.folder / "log.ini").write_text(LOG_TO_A_NEW_FILE)
    run = project.luigi("ExtractFrames", "--workers", "2", "--logging-conf-file", "log.ini")
    log = (project.folder / "run.log").read_text()
    assert len(re.findall(r"running +ExtractFrames", log)) == log.count("Informed") / 2 == 3
    assert "running" not in run.stderr


@pytest.fixture
def blocked(project):
    """A command whose two workers are both in the middle of a task."""
    (project.folder / "block.py").write_text(BLOCK)
    process = project.start(
        *("ExtractFrames", "--workers", "2", "--worker-task-process-context", "block.forever"),
        env={"PYTHONPATH": python_path(project.folder)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        start_new_session=True,
    )
    wait_for(lambda: len(list(project.folder.glob("*.began"))) == 2)
    return process


def test_ctrl_c_stops_the_workers_without_a_traceback(blocked):
    os.killpg(blocked.pid, signal.SIGINT)
    assert finish(blocked, ok=False).stderr.endswith("The same command carries on from here.\n")


def test_killed_workers_are_reported(project, blocked):
    for file in project.folder.glob("*.began"):
        os.kill(int(file.stem), signal.SIGKILL)
    assert "ExtractFrames --shard 1 stopped, perhaps for lack" in finish(blocked, ok=False).stderr
