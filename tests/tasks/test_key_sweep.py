"""Every setting changes an artifact's path exactly when it changes more than rounding in it."""

import luigi
import numpy as np
import pytest

from configs.loading import flatten
from configs.settings import Settings
from pipeline import RunDataset
from storage.cache.artifacts import read_arrays
from tests.sensor_support import TINY_PRNN, make_recordings
from tests.support import TINY, moving_shape, write_video

EXACT = "depth.precision=fp32 features.precision=fp32 tuning.precision=fp32 run.shards=1"
RUNS = {
    "frozen": (
        f"{TINY} {EXACT} frames.size=40 flow.size=32 features.frames=2 codebook.samples=1000 "
        "run.batch_size=18 trajectories.gaussians=2 trajectories.most=1000 streams=null "
        "streams.a={source: mdmm, network: hog} streams.b={source: rgb, network: idt} "
        "streams.c={source: motion-views, network: hog, stdn: warp}"
    ),
    "tuned": (
        f"{TINY} {EXACT} streams=null streams.a={{source: rgb, network: resnet18, tuned: true}} "
        "tuning.spatial={steps: 3, decay_every: 2, batch_size: 4, frozen_layers: 19} "
        "tuning.spatial.dropout=[0.5,0.5] tuning.test_frames=1 tuning.test_crops=1 "
        "tuning.validation=0"
    ),
    "prnn": (
        f"{TINY_PRNN} run.shards=1 prnn.input.views=1 prnn.pretraining.epochs=3 "
        "prnn.learning.epochs=3 prnn.refining.epochs=3 prnn.refining.prior=none"
    ),
}
SCHEDULE = (
    "learning_rate=0.02 steps=4 decay_every=1 batch_size=3 dropout=[0.2,0.2] frozen_layers=18"
)
OTHER_VALUES = {
    "": "seed=1",
    "frames.": "size=32 fps=15 quality=40",
    "depth.": "size=56 map_size=32 keyframe_rate=null precision=bf16",
    "stdn.": "method=blended window=3 bands=2 percentile=60 radius=1",
    "motion.": "length=2",
    "flow.": "size=28",
    "features.": "frames=3 clips=2 precision=bf16",
    "trajectories.": "most=100 gaussians=3 place_weight=1",
    "tuning.spatial.": SCHEDULE,
    "tuning.temporal.": SCHEDULE,
    "tuning.c3d.": SCHEDULE,
    "tuning.transfer.": "learning_rate=0.1 epochs=2",
    "tuning.": "validation=0.34 test_frames=2 test_crops=10 precision=bf16 processes=2",
    "codebook.": "dimensions=6 centers=7 neighbors=2 samples=1100",
    "svm.": "loss=squares c=0.1 folds=2",
    "fusion.": "descriptors=late",
    "tables.": "network=resnet18 tuned=true leave_out=idt",
    "prnn.input.": "size=20 crop=false views=3 motion=false stride=2 max_frames=6",
    "prnn.network.": (
        "widths=4,4 features=8 hidden=8 layers=1 output_tanh=true batch_norm=false dropout=0.3"
    ),
    "prnn.training.": (
        "learning_rate=0.003 batch_size=3 validation=0.5 patience=1 finish=2 smoothing=1 "
        "augment=1 averaging=0 weight_decay=0.1"
    ),
    "prnn.pretraining.": "epochs=1 joint_dropout=0.5",
    "prnn.learning.": "epochs=1 regression_weight=1",
    "prnn.refining.": (
        "epochs=1 rate_factor=0.1 alpha=0.9 beta=3 target=masked prior=skeleton frames=4"
    ),
    "data.": "folds=3 max_skipped=0.5",
    "run.": "device=cpu batch_size=3 shards=2",
    "depth_training.": "views=1 epochs=1 batch_size=2 learning_rate=0.1 people_share=0 width=4",
}
CHANGES = [section + each for section, values in OTHER_VALUES.items() for each in values.split()]
# These choose the tasks, the videos or the weights, or where the tasks run.
NOT_SWEPT = (
    *("method", "streams.", "fusion.streams", "prnn.variants", "prnn.rounds"),
    *("data.splits", "data.layout", "data.group_pattern", "data.train_only"),
    *("depth.model", "features.c3d_checkpoint", "tuning.start_from", "slurm."),
)
# Limits that data this small need not reach, so their keys may change alone.
LIMITS = ("codebook.samples", "trajectories.most", "prnn.training.patience")
# Keys that hold a setting which the stage ignores. Without it, stored artifacts would go stale.
NEEDLESSLY_KEYED = {
    "frozen": {"features.precision"},  # HOG has no arithmetic that a precision changes.
    "tuned": {"features.frames"},  # in ClassifyVideos
    "prnn": {"prnn.training.finish"},  # in PretrainPrnn
}


def test_every_setting_is_swept():
    names = {name for name, _ in flatten(Settings().model_dump(mode="json"))}
    swept = {change.partition("=")[0] for change in CHANGES}
    assert swept == {name for name in names if not name.startswith(NOT_SWEPT)}


@pytest.fixture
def dataset(tmp_path, kind):
    if kind == "prnn":
        return make_recordings(tmp_path / "clips")
    for seed in range(8):
        side, shape = "train" if seed < 6 else "test", ("bar", "disc")[seed % 2]
        frames = moving_shape(seed, shape, count=18)
        write_video(tmp_path / f"clips/{side}/{shape}/{seed}.avi", frames)
    return tmp_path / "clips"


def paths_of(task):
    """Return each artifact's path, by its stage, its stream or variant, and its place."""
    found = {}
    for part in task.walk(unfinished_only=False):
        if part.folder != "results":
            for path in part.artifacts():
                video = path.name if part.unit == "video" else ""
                place = part.task_family, getattr(part, "stream", None), video
                found.setdefault(place, []).append(path)
    return {(*place, n): path for place, paths in found.items() for n, path in enumerate(paths)}


def difference(first, second):
    """Return the largest relative difference between two artifacts' arrays."""
    one, other = read_arrays(first), read_arrays(second)
    if {n: a.shape for n, a in one.items()} != {n: a.shape for n, a in other.items()}:
        return np.inf
    pairs = [(a.astype(float), other[n]) for n, a in one.items() if a.dtype.kind != "U"]
    return max(np.linalg.norm(a - b) / (np.linalg.norm(a) + 1e-6) for a, b in pairs)


@pytest.mark.parametrize("kind", RUNS)
def test_a_key_changes_exactly_when_the_content_does(kind, dataset, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # Starting helpers would take most of the time.

    def plan(change):
        work = tmp_path / f"work-{change.partition('=')[0]}"
        return RunDataset(dataset=dataset, work_dir=work, set=f"{RUNS[kind]} {change}")

    def keys(task):
        return {place: path.relative_to(task.work_dir) for place, path in paths_of(task).items()}

    def run(task):
        assert luigi.build(task.inputs()[0].inputs(), local_scheduler=True, log_level="ERROR")
        return paths_of(task)

    base = plan("")
    base_keys, base_paths = keys(base), run(base)
    keyed = [change for change in CHANGES if keys(plan(change)) != base_keys]
    unkeyed = " ".join(change for change in CHANGES if change not in keyed)
    if kind == "tuned":  # Its frames and fits are those of a frozen run.
        keyed = [each for each in keyed if not each.startswith(("frames.", "codebook.", "svm."))]
    stale, needless = [], set()
    for change in (*keyed, unkeyed):
        task, has_changed = plan(change), {}
        new_keys = keys(task)
        for place, path in run(task).items():
            if place not in base_paths:
                continue
            found = difference(base_paths[place], path)
            if new_keys[place] != base_keys[place]:
                stage = place[0], place[1], place[3]
                has_changed[stage] = has_changed.get(stage) or found > 0
            elif found > 0.01:
                stale.append((change, place))
        if not all(has_changed.values()):
            needless.add(change.partition("=")[0])
    assert stale == []
    assert needless - set(LIMITS) == NEEDLESSLY_KEYED[kind]
