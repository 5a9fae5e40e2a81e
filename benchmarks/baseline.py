"""The script that a researcher would write from the libraries' own examples.

Frame by frame, in fp32, on all cores, with the product's default networks, sizes and sampling. It
keeps its intermediate results in memory, where the product writes them to disk. Each command
prints the seconds that its stages took, as JSON.
"""

import argparse
import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np

MEAN, STD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
SECONDS: dict[str, float] = defaultdict(float)


@contextmanager
def stage(name: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    SECONDS[name] += time.perf_counter() - start


def read_frames(path: Path) -> list[np.ndarray]:
    capture, frames = cv2.VideoCapture(str(path)), []
    while (frame := capture.read()[1]) is not None:
        frames.append(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB))
    return frames


def scaled(image: np.ndarray, short_side: int, multiple: int = 1) -> tuple[int, int]:
    """(width, height)."""
    scale = short_side / min(image.shape[:2]) / multiple
    return round(image.shape[1] * scale) * multiple, round(image.shape[0] * scale) * multiple


def to_tensor(rgb: np.ndarray, device: str) -> Any:
    import torch

    return torch.from_numpy((rgb.astype(np.float32) - MEAN) / STD).permute(2, 0, 1)[None].to(device)


def load_builtin(device: str) -> Callable[[Any], Any]:
    import torch
    from safetensors.torch import load_file
    from transformers import Dinov2Model

    from models.depth import builtin

    backbone = Dinov2Model.from_pretrained("facebook/dinov2-small").to(device).eval()
    head = builtin.BuiltinHead().to(device).eval()
    head.load_state_dict(load_file(Path(builtin.__file__).with_suffix(".safetensors")))

    def estimate(image: Any) -> Any:
        hidden = backbone(image, output_hidden_states=True).hidden_states
        tokens = torch.cat([backbone.layernorm(hidden[n]) for n in builtin.LAYERS], dim=2)
        return head((tokens,), image).exp()

    return estimate


def load_depth_anything(folder: str, device: str) -> Callable[[Any], Any]:
    from transformers import AutoModelForDepthEstimation

    model = AutoModelForDepthEstimation.from_pretrained(folder).to(device).eval()

    def estimate(image: Any) -> Any:
        inverse = model(image).predicted_depth
        return 1 / (inverse / inverse.quantile(0.98).clamp(min=1e-30) + 0.1)

    return estimate


def load_estimator(model: str, device: str) -> Callable[[Any], Any]:
    return load_builtin(device) if model == "builtin" else load_depth_anything(model, device)


def load_vgg(device: str) -> Callable[[Any], tuple[Any, Any]]:
    """torchvision's VGG-16, cut after fc6."""
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file
    from torch import nn

    features, inputs = nn.Sequential(), 3
    for outputs in (64, 64, 0, 128, 128, 0, 256, 256, 256, 0, 512, 512, 512, 0, 512, 512, 512, 0):
        layers = [nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(True)] if outputs else []
        features.extend(layers or [nn.MaxPool2d(2)])
        inputs = outputs or inputs
    weights = load_file(hf_hub_download("timm/vgg16.tv_in1k", "model.safetensors"))
    features.load_state_dict({name: weights[f"features.{name}"] for name in features.state_dict()})
    features.to(device)
    weight, bias = (weights[f"pre_logits.fc1.{kind}"].to(device) for kind in ("weight", "bias"))

    def describe(image: Any) -> tuple[Any, Any]:
        pool5 = features(image)
        return nn.functional.linear(pool5.flatten(1), weight.flatten(1), bias).relu(), pool5

    return describe


def normalize(depth: np.ndarray) -> np.ndarray:
    depth = depth.copy()
    for start in range(0, len(depth), 16):
        for band in np.array_split(depth[start : start + 16], 3, axis=1):
            band *= np.percentile(band, 95) / np.percentile(band, 95, axis=(1, 2), keepdims=True)
    return depth


def motion_maps(depth: np.ndarray) -> np.ndarray:
    changes = np.abs(np.diff(depth, axis=0))
    return np.stack([changes[i : i + 10].sum(0) for i in range(0, max(len(changes) - 9, 1), 10)])


def images_of(maps: np.ndarray, low_percentile: float) -> list[np.ndarray]:
    count = min(5, len(maps))
    chosen = maps[((np.arange(count) + 0.5) * len(maps) / count).astype(int)]
    low, high = np.percentile(chosen, [low_percentile, 99])
    levels = np.clip((chosen - low) / (high - low + 1e-12), 0, 1).astype(np.float32)
    return [np.dstack([cv2.resize(level, (224, 224))] * 3) for level in levels]


def videos(arguments: argparse.Namespace) -> None:
    device = arguments.device
    with stage("EstimateDepth"):
        import torch

        torch.set_grad_enabled(False)
        estimate = load_estimator(arguments.depth_model, device)
    with stage("ExtractFeatures"):
        describe = load_vgg(device)

    for path in sorted(arguments.folder.iterdir()):
        with stage("ExtractFrames"):
            frames = read_frames(path)
        with stage("EstimateDepth"):
            maps = []
            for frame in frames:
                size = scaled(frame, arguments.size, 14)
                image = cv2.resize(frame, size, interpolation=cv2.INTER_CUBIC) / 255
                depth = estimate(to_tensor(image, device))[0].cpu().numpy()
                maps.append(cv2.resize(depth, scaled(frame, 84), interpolation=cv2.INTER_AREA))
        with stage("NormalizeDepth"):
            steady = normalize(np.stack(maps))
        with stage("ComputeMotionMaps"):
            motion = motion_maps(steady)
        with stage("ExtractFeatures"):
            streams = {"depth": images_of(1 / steady, 1), "mdmm": images_of(motion, 0)}
            for name, images in streams.items():
                outputs = [describe(to_tensor(image, device)) for image in images]
                fc6, conv5 = (torch.cat(rows).cpu().numpy() for rows in zip(*outputs, strict=True))
                np.savez(arguments.output / f"{path.stem}.{name}", fc6=fc6, conv5=conv5)


def concepts_of(conv5: np.ndarray) -> np.ndarray:
    import torch

    maps = torch.from_numpy(conv5)
    levels = [torch.nn.functional.adaptive_max_pool2d(maps, n).flatten(2) for n in (6, 3, 2, 1)]
    return torch.cat(levels, dim=2).transpose(1, 2).flatten(0, 1).numpy()


def vlad(points: np.ndarray, distances: np.ndarray, centers: np.ndarray) -> np.ndarray:
    from sklearn.preprocessing import normalize

    residuals = np.zeros_like(centers)
    for nearest in np.argsort(distances, axis=1)[:, :5].T:
        np.add.at(residuals, nearest, points - centers[nearest])
    return np.asarray(normalize(normalize(residuals).reshape(1, -1))[0])


def fits(arguments: argparse.Namespace) -> None:
    """The three SVMs that the product reports, but not the further ones that calibrate them."""
    import h5py
    import torch
    from liblinear import liblinearutil
    from scipy import sparse
    from sklearn.cluster import KMeans
    from sklearn.decomposition import PCA

    def read(file: str, name: str) -> np.ndarray:
        with h5py.File(file) as features:
            return np.asarray(features[name][()], np.float32)

    torch.set_num_threads(1)  # or its idle threads and NumPy's fight over every small product
    rng, accuracies = np.random.default_rng(0), []
    for train, test in json.loads(arguments.splits.read_bytes()):  # lists of (file, class)
        files, names = zip(*train, *test, strict=True)
        labels, count = np.unique(names, return_inverse=True)[1], len(train)
        with stage("FitCodebook"):
            chosen = rng.permutation(files[:count])[:2000]
            drawn = [rng.choice(concepts_of(read(f, "conv5")), 50, replace=False) for f in chosen]
            pca = PCA(64, whiten=True, random_state=0)
            kmeans = KMeans(256, random_state=0).fit(pca.fit_transform(np.concatenate(drawn)))
        with stage("EncodeVideos"):
            rows = []
            for file in files:
                fc6 = read(file, "fc6").mean(axis=0)
                points = pca.transform(concepts_of(read(file, "conv5")))
                conv5 = vlad(points, kmeans.transform(points), kmeans.cluster_centers_)
                rows.append(np.concatenate([fc6 / np.linalg.norm(fc6), conv5]))
            joined = np.stack(rows)
        with stage("TrainSvm"):
            for features in (joined[:, :4096], joined[:, 4096:], joined):
                matrix = sparse.csr_matrix(features[:count], dtype=np.float64)
                model = liblinearutil.train(labels[:count], matrix, "-c 10 -B 1 -q")
        weights = np.ctypeslib.as_array(model.w, (joined.shape[1] + 1, model.nr_class))
        best = (joined[count:] @ weights[:-1] + weights[-1]).argmax(axis=1)
        accuracies.append(np.mean(np.array(model.get_labels())[best] == labels[count:]))
    arguments.splits.with_name("accuracy.json").write_text(json.dumps(np.mean(accuracies)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("videos")
    command.add_argument("folder", type=Path)
    command.add_argument("output", type=Path)
    command.add_argument("--depth-model", default="builtin")
    command.add_argument("--size", type=int, default=196)
    command.add_argument("--device", default="cpu")
    command.set_defaults(run=videos)
    command = commands.add_parser("fits")
    command.add_argument("splits", type=Path)
    command.set_defaults(run=fits)
    arguments = parser.parse_args()
    arguments.run(arguments)
    print(json.dumps(SECONDS))


if __name__ == "__main__":
    main()
