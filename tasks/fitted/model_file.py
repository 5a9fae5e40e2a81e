"""`model.h5`: all that a run learned, as arrays, with any weights that the hub does not have."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from configs.errors import Depth2ActionError
from configs.loading import validate
from models.classifiers.classifier import Classifier
from storage.cache import artifacts
from storage.weights import LocalWeights, checkpoint_files
from tasks.networks import NETWORKS
from tasks.stages.encode import EncodeVideos
from tasks.steps.depth import depth_step
from tasks.steps.features import stream_step
from tasks.steps.stream import Encoder
from tasks.steps.workspace import Workspace

_PIECE = 2**22
_PRNN_VERSION = 1  # of the images that the network sees, and of its layers


@dataclass(frozen=True)
class StreamModel:
    codebook: Encoder
    classifier: Classifier
    weight: float
    network: Mapping[str, np.ndarray]  # the weights that fine-tuning changed, if any


@dataclass(frozen=True)
class SplitModel:
    """What one split's training videos taught. `tested` holds its test videos' digests.

    If a network was fine-tuned, `trained` holds theirs, for a run that starts from that network.
    """

    classes: Sequence[str]
    tested: frozenset[str]
    streams: Mapping[str, StreamModel] = field(default_factory=dict)
    network: Mapping[str, np.ndarray] = field(default_factory=dict)  # PRNN's weights
    trained: frozenset[str] = frozenset()


def resolved_settings(workspace: Workspace) -> dict[str, Any]:
    """All that the method reads, with the size that the estimator chose."""
    settings = workspace.settings
    tree = settings.model_dump(mode="json", exclude=settings.unused_sections())
    if settings.uses_depth:
        tree["depth"]["size"] = depth_step(workspace).options.get("size")
    return tree


def recipes(workspace: Workspace) -> dict[str, object]:
    """How the model's inputs are made, down to commits and algorithm versions."""
    settings = workspace.settings
    if settings.method == "prnn":
        return {"prnn": depth_step(workspace).recipe | {"inputs": {"version": _PRNN_VERSION}}}
    steps = {
        name: stream_step(workspace, settings.streams[name]) for name in settings.fused_streams
    }
    encoding = {EncodeVideos.folder: {"version": EncodeVideos.version}}
    return {name: step.recipe | encoding for name, step in steps.items()}


def write_model(path: Path, workspace: Workspace, splits: Mapping[int, SplitModel]) -> None:
    settings, resolved = workspace.settings, resolved_settings(workspace)
    stored = {name: resolved[name] for name in settings.deciding()}
    stored["run"] = {"batch_size": settings.run.batch_size}  # it decides the last bits of a score
    estimator = next(iter(depth_step(workspace).weights), None) if settings.uses_depth else None
    c3d = None
    if estimator:
        stored["depth"]["model"] = estimator.identity
    if "streams" in stored:
        stored["streams"] = {name: stored["streams"][name] for name in settings.fused_streams}
        stored["fusion"]["scores"] = {}
        if any(stream["network"] == "c3d" for stream in stored["streams"].values()):
            (c3d,) = NETWORKS["c3d"].weights(settings, workspace.root)
        stored["features"]["c3d_checkpoint"] = c3d and c3d.identity
    with artifacts.create(
        path, stage="model", settings=stored, recipes=recipes(workspace), splits=list(splits)
    ) as writer:
        if isinstance(estimator, LocalWeights):
            for file in checkpoint_files(estimator.path):
                name = "head.safetensors" if estimator.path.is_file() else file.name
                _pack(writer, f"estimator/{name}", file)
        if isinstance(c3d, LocalWeights):
            _pack(writer, f"c3d/checkpoint{c3d.path.suffix}", c3d.path)
        for number, split in splits.items():
            lists = {"classes": np.array(split.classes), "tested": np.array(sorted(split.tested))}
            if split.trained:
                lists["trained"] = np.array(sorted(split.trained))
            writer.put(lists, f"split{number}/")
            writer.put(split.network, f"split{number}/network/")
            for name, stream in split.streams.items():
                group = f"split{number}/{name}/"
                writer.put({"weight": stream.weight}, group)
                writer.put(stream.codebook.arrays, f"{group}codebook/")
                writer.put(stream.network, f"{group}network/")
                arrays = stream.classifier.needed_by(settings.fusion.descriptors)
                writer.put(arrays, f"{group}classifier/")


def _pack(writer: artifacts.Writer, name: str, file: Path) -> None:
    with file.open("rb") as source:
        while piece := source.read(_PIECE):
            writer.append(name, np.frombuffer(piece, np.uint8), plain_rows=2**16)


def _unpack(path: Path, group: str, scratch: Path) -> list[Path]:
    files = []
    for name in artifacts.read_layout(path):
        if name.startswith(f"{group}/"):
            files.append(scratch / group / Path(name).name)
            files[-1].parent.mkdir(exist_ok=True)
            with files[-1].open("wb") as file:
                file.writelines(part.data for part in artifacts.read_chunks(path, name, _PIECE))
    return files


def _attributes(path: Path) -> dict[str, Any]:
    attributes = artifacts.read_attributes(path)
    if (attributes.get("format"), attributes.get("stage")) != (artifacts.FORMAT, "model"):
        raise Depth2ActionError(f"{path} is not a model. Use the model.h5 in a results folder.")
    return attributes


def read_model(path: Path, scratch: Path, device: str) -> tuple[Workspace, dict[int, SplitModel]]:
    """Weights that the file carries are unpacked under `scratch`, and the settings name them."""
    attributes = _attributes(path)
    stored = json.loads(attributes["settings"])
    for file in _unpack(path, "estimator", scratch):
        stored["depth"]["model"] = str(file if file.name == "head.safetensors" else file.parent)
    for file in _unpack(path, "c3d", scratch):
        stored["features"]["c3d_checkpoint"] = str(file)
    stored["run"]["device"] = device
    workspace = Workspace(scratch, validate(stored))
    if recipes(workspace) != json.loads(attributes["recipes"]):
        raise Depth2ActionError(
            f"{path} was trained on features that this release computes differently. "
            "Use the release that made it, or train again."
        )
    numbers = json.loads(attributes["splits"])
    return workspace, {n: _read_split(path, f"split{n}", workspace) for n in numbers}


def _read_split(path: Path, group: str, workspace: Workspace) -> SplitModel:
    def read(name: str) -> dict[str, np.ndarray]:
        return artifacts.read_group(path, f"{group}/{name}")

    lists = artifacts.read_arrays(path, "classes", "tested", group=group)
    classes, tested = lists["classes"].tolist(), frozenset(lists["tested"].tolist())
    if workspace.settings.method == "prnn":
        return SplitModel(classes, tested, network=read("network"))
    streams = {
        name: StreamModel(
            stream_step(workspace, stream).encoder.from_arrays(read(f"{name}/codebook")),
            Classifier(read(f"{name}/classifier")),
            float(artifacts.read_arrays(path, "weight", group=f"{group}/{name}")["weight"]),
            read(f"{name}/network"),
        )
        for name, stream in workspace.settings.streams.items()
    }
    return SplitModel(classes, tested, streams)
