import h5py
import numpy as np

from benchmarks import baseline
from models.encoders.encoder import l2_normalize
from pipeline import read_video
from tests.support import Project, finish, write_video


def test_the_baseline_does_the_products_work(real_data, tmp_path):
    project = Project(tmp_path)
    frames = read_video(real_data / "weizmann/walk/daria_walk.avi")[20:42:2]
    write_video(project.clips / "walk.avi", frames[..., ::-1])
    options = "depth.model=builtin depth.keyframe_rate=null frames.quality=100"
    words = "--module", "pipeline", "ExtractFeatures", "--dataset", "clips", "--set", options
    finish(project.popen(["luigi", *words]))
    finish(project.popen(["python", baseline.__file__, "videos", "clips", "."]))
    for source in ("depth", "mdmm"):
        stock = np.load(tmp_path / f"walk.{source}.npz")
        with h5py.File(next(project.work.glob(f"features/{source}-*/*.h5"))) as ours:
            assert ours["conv5"].shape == stock["conv5"].shape
            assert (
                l2_normalize(ours["fc6"].astype("f")[()].ravel())
                @ l2_normalize(stock["fc6"].ravel())
                > 0.8
            )
