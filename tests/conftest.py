import os
import shutil
from pathlib import Path

import pytest

from tests.support import Project, make_dataset

# Tests run side by side, and threads that spin while they wait would slow each other tenfold.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        from models.gpus import usable_gpus

        if not usable_gpus():
            pytest.skip("needs a GPU")


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("DEPTH2ACTION_TEST_DATA")
    if not folder:
        pytest.skip("DEPTH2ACTION_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture
def project(tmp_path):
    """A dataset on which nothing has run."""
    project = Project(tmp_path)
    make_dataset(project.clips)
    return project


@pytest.fixture(scope="session")
def reference(tmp_path_factory):
    """One unbroken run, which no test may change: its project, and what the command printed."""
    project = Project(tmp_path_factory.mktemp("reference"))
    make_dataset(project.clips)
    return project, project.luigi()


@pytest.fixture
def finished(reference, tmp_path):
    """A copy of the unbroken run, dataset and work folder both."""
    shutil.copytree(reference[0].folder, tmp_path / "copy")
    return Project(tmp_path / "copy")


@pytest.fixture(scope="session")
def depth_anything(tmp_path_factory):
    """Makes a small, random checkpoint of Depth Anything's architecture."""

    def save(kind):
        import torch
        import transformers

        torch.manual_seed(0)
        backbone = transformers.Dinov2Config(
            hidden_size=32,
            num_hidden_layers=4,
            num_attention_heads=2,
            image_size=518,
            out_indices=[1, 2, 3, 4],
            reshape_hidden_states=False,
        )
        config = transformers.DepthAnythingConfig(
            backbone_config=backbone,
            reassemble_hidden_size=32,
            neck_hidden_sizes=[8, 8, 16, 16],
            fusion_hidden_size=16,
            head_hidden_size=8,
            depth_estimation_type=kind,
            max_depth=20 if kind == "metric" else 1,
            initializer_range=0.13,
        )
        model = transformers.DepthAnythingForDepthEstimation(config).eval()
        model.head.conv3.weight.data.abs_()  # so that its ReLU does not give 0 everywhere
        folder = tmp_path_factory.mktemp(kind)
        model.save_pretrained(folder)
        return folder, model

    return save
