"""Kills, full disks and bad videos, on real processes."""

import os
import resource
import shlex
import shutil
import signal
import subprocess

import numpy as np
import pytest

from storage.cache.artifacts import Reader, is_sound
from tests.support import (
    Project,
    finish,
    moving_shape,
    results_folder,
    results_of,
    scores_of,
    write_video,
)

KILLS = 30


def test_thirty_kills_lose_nothing_and_change_nothing(project, reference):
    """Each run is killed at a seeded write, once a seeded number of the artifacts are finished."""
    rng = np.random.default_rng(0)
    kept = {}
    for target in np.sort(rng.choice(len(reference[0].stamps()), KILLS, replace=False)):
        project.kill_when("work/**/*.h5", files=target, writes=rng.integers(1, 12))
        assert list(project.work.rglob("*.partial"))
        stamps = project.stamps()
        assert stamps.items() >= kept.items(), "a finished artifact was lost or made again"
        assert all(is_sound(project.work / path) for path in stamps.keys() - kept.keys())
        kept = stamps

    run = project.luigi()
    assert project.stamps().items() >= kept.items()
    assert not list(project.work.rglob("*.partial"))
    np.testing.assert_array_equal(scores_of(run), scores_of(reference[1]))


@pytest.mark.luigi
def test_a_failed_write_is_the_machines_fault_and_status_gives_the_rerun(project):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    run = project.luigi("ExtractFrames", ok=False, preexec_fn=limit_files)
    assert "File too large" in run.stderr
    assert not list(project.work.glob("skipped/*/*")) + list(project.work.glob("frames/*/*"))

    status = project.command("status", *project.flags()).stdout
    assert "ExtractFrames --shard 1 failed: [Errno 27] File too large" in status
    assert status.splitlines()[4].split()[:4] == ["ExtractFrames", "0", "0", "8"]
    command = [line for line in status.splitlines() if line.startswith("  luigi")][-1]
    finish(project.popen(shlex.split(command)))
    assert len(project.stamps()) == 4
    assert "--shard 1" not in project.command("status", *project.flags()).stdout


@pytest.fixture
def small_disk(project):
    project.work.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=12m", "tmpfs", project.work]
    if subprocess.run(mount, capture_output=True, check=False).returncode:
        pytest.skip("can't mount a small disk")
    yield project.work / "filler"
    subprocess.run(["umount", "--lazy", project.work], check=True)


def test_a_disk_that_fills_up_mid_run(project, reference, small_disk):
    process = project.start_and_pause("work/frames/*/*.h5")
    small_disk.write_bytes(bytes(shutil.disk_usage(project.work).free - 250_000))
    os.killpg(process.pid, signal.SIGCONT)
    assert "No space left on device" in finish(process, ok=False).stderr
    assert "of disk" in project.luigi(ok=False).stderr  # this time it does not begin

    kept = project.stamps()
    small_disk.unlink()
    run = project.luigi()
    assert project.stamps().items() >= kept.items()
    assert results_of(run)["skipped"] == []
    np.testing.assert_array_equal(scores_of(run), scores_of(reference[1]))


def test_bad_videos_are_named_and_do_not_stop_the_rest(finished, reference):
    whole = (finished.clips / "train/bar/bar0.avi").read_bytes()
    for name, content in (("empty", b""), ("text", b"hello"), ("cut", whole[: len(whole) // 2])):
        (finished.clips / f"train/bar/{name}.avi").write_bytes(content)
    os.symlink("nowhere", finished.clips / "test/bar/gone.avi")

    refused = finished.luigi(ok=False).stderr
    assert refused.count("4 of 12 videos can't be used") == 1
    run = finished.luigi(overrides="data.max_skipped=0.4")
    reasons = {row["video"]: row["reason"] for row in results_of(run)["skipped"]}
    expected = {"empty": "empty", "text": "not a video", "cut": "cut short", "gone": "missing"}
    assert len(reasons) == 4
    for video, reason in reasons.items():
        assert expected[video.split("/")[-1][:-4]] in reason
        assert f"{video}: {reason}" in run.stdout
    assert "on 2 test videos" in run.stdout
    np.testing.assert_array_equal(scores_of(run), scores_of(reference[1]))


def test_bad_files_leave_the_folds_as_they_are_without_them(finished):
    """Two are identical, and would join their groups. One would have a fifth fold to itself."""
    rows = [f"{path},{path.parent.name},p{path.stem[-1]}" for path in finished.clips.glob("*/*/*")]
    for name in "ab":
        (finished.folder / f"{name}.avi").touch()
    (finished.folder / "c.avi").write_text("no video")
    predictions = []
    for bad in (["a.avi,bar,p0", "b.avi,bar,p1", "c.avi,bar,p9"], []):
        (finished.folder / "list.csv").write_text("\n".join(["path,label,group", *bad, *rows]))
        run = finished.luigi(dataset="list.csv", overrides="data.max_skipped=0.3")
        assert [split["test_videos"] for split in results_of(run)["splits"]] == [2] * 4
        predictions.append((results_folder(run) / "predictions.csv").read_text())
    assert predictions[0] == predictions[1]
    assert len(list(finished.work.glob("svms/*"))) == 2 + 2 * 5  # Four folds, and all clips.


def test_a_lack_of_memory_is_never_blamed_on_the_video(tmp_path):
    project = Project(tmp_path)
    write_video(project.clips / "4k.mp4", moving_shape(0, count=3, shape=(2160, 3840)))
    script = (
        "import luigi.cmdline, psutil, resource, sys, pipeline, storage.media.video\n"
        "limit = psutil.Process().memory_info().vms + int(sys.argv[1]) * 2**20\n"
        "resource.setrlimit(resource.RLIMIT_AS, (limit, limit))\n"
        "luigi.cmdline.luigi_run(sys.argv[2:])"
    )
    for spare_megabytes in (30, 60, 100, 150):
        words = [spare_megabytes, "--module", "pipeline", "ExtractFrames", *project.flags()]
        process = project.popen(["python", "-c", script, *words])
        process.communicate()
        assert process.returncode or spare_megabytes > 30
        assert not list(project.work.glob("skipped/*/*"))
    project.luigi("ExtractFrames")
    assert len(Reader(next(project.work.glob("frames/*/*.h5")))["seconds"]) == 3
