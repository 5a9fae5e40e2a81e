"""Several workers, several hosts and Slurm, on real processes."""

import json
import os
import shutil
import signal
import socket
import subprocess
import urllib.request
from urllib.parse import urlencode

import numpy as np
import psutil
import pytest

from storage.cache.artifacts import is_sound
from tasks.cluster.hardware import available_cores, claim_share
from tests.support import BIN, finish, python_path, results_folder, scores_of, wait_for

SLURM = "slurm.enabled=true run.device=cpu " + " ".join(
    f"slurm.{kind}.cpus=1 slurm.{kind}.memory_gb=3" for kind in ("light", "network", "fit")
)
STOP_ONE_JOB_OF_EACH_STAGE = """
import contextlib, os, pathlib, signal, sys

for stage in ("EstimateDepth", "ExtractFeatures"):
    if {stage, "--local-scheduler"} <= set(sys.orig_argv):
        with contextlib.suppress(FileExistsError):
            pathlib.Path(__file__).with_name(stage).symlink_to(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGSTOP)
"""


def test_workers_hold_different_slots_and_share_the_cores():
    with claim_share(2) as first, claim_share(2) as second:
        assert first.slot != second.slot
        assert first.cores == second.cores == max(available_cores() // 2, 1)


@pytest.mark.luigi
def test_two_overlapping_runs_one_with_two_workers(project, reference):
    processes = [project.start(), project.start("RunDataset", "--workers", "2")]
    first, second = map(finish, processes)
    assert results_folder(first) == results_folder(second)
    assert all(map(is_sound, project.work.rglob("*.h5")))
    np.testing.assert_allclose(scores_of(first), scores_of(reference[1]), atol=1e-3)


@pytest.fixture
def luigid(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = ["--address", "127.0.0.1", "--port", str(port), "--state-path", tmp_path / "state"]
    daemon = subprocess.Popen([BIN / "luigid", *options], stderr=subprocess.DEVNULL)

    def is_up():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_for(is_up)
        yield f"http://127.0.0.1:{port}"
    finally:
        daemon.kill()
        daemon.wait()


@pytest.mark.luigi
@pytest.mark.parametrize("workers", ["1", "2"])
def test_two_hosts_share_the_shards_through_luigid(project, luigid, workers):
    def ask(method, **data):
        url = f"{luigid}/api/{method}?{urlencode({'data': json.dumps(data)})}"
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
            return json.load(answer)["response"]

    flags = "--scheduler-url", luigid, "--workers", workers
    hosts = [project.start("EstimateDepth", *flags) for _ in range(2)]
    for host in hosts:
        finish(host)
    assert len(list(project.work.glob("depth/*/*.h5"))) == 8
    assert len(list(project.work.glob("timings/*/*.json"))) == 4  # each shard of each stage, once
    done = ask("task_list", status="DONE", upstream_status="")
    shards = [name for name, task in done.items() if task["params"]["shard"]]
    messages = [ask("get_task_status_message", task_id=name)["statusMessage"] for name in shards]
    assert messages == ["4 of 4 videos"] * 4


def queue():
    command = ["squeue", "--noheader", "--array", "--me", "--format=%i %j"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    return [line.split() for line in lines if "depth2action-" in line]


@pytest.fixture
def slurm():
    if not shutil.which("sinfo") or subprocess.run(["sinfo"], capture_output=True).returncode:
        pytest.skip("needs Slurm: see .ci/start-slurm")


def test_slurm_runs_arrays_and_retries_a_killed_job_and_a_timed_out_one(project, reference, slurm):
    (project.folder / "models").mkdir()
    (project.folder / "models/__init__.py").touch()
    site = project.folder / "site"
    site.mkdir()
    (site / "sitecustomize.py").write_text(STOP_ONE_JOB_OF_EACH_STAGE)
    # With a longer limit, submitit would take the early end below for pre-emption, and requeue.
    overrides = f"{SLURM} slurm.network.minutes=9"
    process = project.start(overrides=overrides, env={"PYTHONPATH": python_path(site)})

    def stopped_job(stage):
        """Return the process and the id of that stage's job, once it has stopped itself."""
        mark = site / stage
        worker = psutil.Process(int(wait_for(lambda: mark.is_symlink() and os.readlink(mark))))
        return worker, "{SLURM_ARRAY_JOB_ID}_{SLURM_ARRAY_TASK_ID}".format(**worker.environ())

    worker, killed = stopped_job("EstimateDepth")
    worker.kill()
    _, hung = stopped_job("ExtractFeatures")
    subprocess.run(["scontrol", "update", f"JobId={hung}", "EndTime=now+2"], check=True)
    run = finish(process)
    for job in (killed, hung):
        assert f"Slurm job {job} died, timed out" in run.stderr
    np.testing.assert_allclose(scores_of(run), scores_of(reference[1]), atol=1e-3)
    assert not list(project.work.glob("failures/*"))


def test_only_the_network_stages_ask_for_a_gpu(project, slurm):
    if "gpu" in subprocess.run(["sinfo", "--format=%G"], capture_output=True, text=True).stdout:
        pytest.skip("needs a Slurm with no GPU")
    run = project.luigi("EstimateDepth", overrides=f"{SLURM} run.device=auto", ok=False)
    assert len(list(project.work.glob("frames/*/*.h5"))) == 8
    assert "Slurm refused EstimateDepth, with the resources in slurm.network" in run.stderr


@pytest.mark.luigi
def test_ctrl_c_cancels_the_jobs(project, slurm):
    process = project.start(
        overrides=f"{SLURM} slurm.light.options.begin=now+600",
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_for(queue)
    process.send_signal(signal.SIGINT)
    assert "Cancelled the Slurm jobs" in finish(process, ok=False).stderr
    wait_for(lambda: not queue())
