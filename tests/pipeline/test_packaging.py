"""The package works outside the checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

from tests.support import finish, results_of

CHECKOUT = Path(__file__).parents[2]


def test_a_wheel_holds_all_that_a_run_needs(finished, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(CHECKOUT, source, ignore=shutil.ignore_patterns(".*", "data", "work", "build"))
    install = ["install", "--quiet", "--no-deps", "--no-build-isolation", "--target", site, source]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, capture_output=True)
    shutil.rmtree(finished.work / "results")

    env = {"PYTHONPATH": str(site)}
    where = finish(finished.popen(["python", "-c", "import tasks; print(tasks.__file__)"], env=env))
    assert where.stdout.startswith(str(site))
    assert results_of(finished.luigi("RunDataset", "--config", "default", env=env))["accuracy"] == 1
    assert (site / "bin/depth2action").exists()
