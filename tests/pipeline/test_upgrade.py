"""What release 0.1.0 stored still opens, and is still current."""

import json

import h5py
import numpy as np

from pipeline import Recognizer
from storage.cache.artifacts import read_arrays
from tasks.steps.estimators import shipped_head
from tests.support import moving_shape, write_video

DINOV2 = "facebook/dinov2-small@ed25f3a31f01632728cabb09d1542f84ab7b0056"
VGG16 = "timm/vgg16.tv_in1k@b8d8aa2dd860af9233c8c67385a8097fd6c35d3f"
PLAIN = {"version": 1, "weights": []}
RECIPE = {
    "frames": PLAIN | {"fps": 30.0, "quality": 85, "size": 240},
    "depth": PLAIN
    | {"map_size": 84, "precision": "auto", "size": 28, "weights": ["b82d6c51e753b6df", DINOV2]},
    "normalized": PLAIN | {"bands": 3, "method": "stdn", "percentile": 95.0, "window": 16},
    "motion": PLAIN | {"length": 10},
    "features": PLAIN
    | {"frames": 5, "network": "vgg16", "precision": "auto", "source": "mdmm", "weights": [VGG16]},
    "encodings": {"version": 1},
}
SETTINGS = {
    "codebook": {"centers": 8, "dimensions": 8, "neighbors": 5, "samples": 100000},
    "depth": {"map_size": 84, "model": "b82d6c51e753b6df", "precision": "auto", "size": 28},
    "features": {"frames": 5, "precision": "auto"},
    "fusion": {"descriptors": "early", "streams": None},
    "run": {"batch_size": 1},
    "streams": {"depth-temporal": {"network": "vgg16", "source": "mdmm"}},
    "svm": {"c": 10.0, "folds": 3},
}


def test_a_model_with_the_first_releases_recipe_predicts(tmp_path):
    arrays = {
        "weight": 1.0,
        "codebook/mean": np.zeros(512, "f"),
        "codebook/projection": np.eye(512, 8, dtype="f"),
        "codebook/centers": np.eye(8, dtype="f"),
        "classifier/early/fc6": np.zeros((4096, 2), "f"),
        "classifier/early/conv5": np.zeros((64, 2), "f"),
        "classifier/early/bias": np.log([1, 3]),
        "classifier/early/sharpness": 1.0,
    }
    with h5py.File(tmp_path / "model.h5", "w") as file:
        file.attrs.update(format="depth2action", format_version=1, stage="model", splits="[1]")
        file.attrs.update(
            settings=json.dumps(SETTINGS), recipes=json.dumps({"depth-temporal": RECIPE})
        )
        file["estimator/head.safetensors"] = np.fromfile(shipped_head("builtin"), np.uint8)
        file["split1/classes"], file["split1/tested"] = np.array([b"a", b"b"]), np.array([b"0"])
        file.update({f"split1/depth-temporal/{name}": array for name, array in arrays.items()})
    recognizer = Recognizer.load(tmp_path)
    assert (recognizer.settings.depth.keyframe_rate, recognizer.settings.depth.precision) == (
        None,
        "auto",
    )
    prediction = recognizer.predict(write_video(tmp_path / "a.avi", moving_shape(0)))
    assert (prediction.label, round(prediction.probability, 6)) == ("b", 0.75)


def test_maps_with_the_first_releases_filters_are_read(tmp_path):
    maps = np.random.default_rng(0).random((3, 5, 7)).astype(np.float16)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset(
            "depth", data=maps, chunks=(1, 5, 7), compression=1, shuffle=True, fletcher32=True
        )
    np.testing.assert_array_equal(read_arrays(tmp_path / "a.h5")["depth"], maps)
