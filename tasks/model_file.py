"""`model.h5`: all that a run learned, as arrays, with any weights that the hub does not have."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from configs.errors import Depth2ActionError
from configs.loading import validate
from configs.settings import Settings, unused_sections
from models.classifier import Classifier
from models.encoding import Codebook, Layout
from storage import artifacts
from storage.weights import LocalWeights, checkpoint_files
from tasks.depth import depth_step
from tasks.encode import EncodeVideos
from tasks.features import FeaturesStep
from tasks.sources import SOURCES
from tasks.workspace import Workspace

_PIECE = 2**22
_PRNN_VERSION = 1  # of the images that the network sees, and of its layers


@dataclass(frozen=True)
class StreamModel:
    codebook: Codebook | Layout
    classifier: Classifier
    weight: float


@dataclass(frozen=True)
class SplitModel:
    """What one split's training videos taught. `tested` holds its test videos' digests."""

    classes: Sequence[str]
    tested: frozenset[str]
    streams: Mapping[str, StreamModel] = field(default_factory=dict)
    network: Mapping[str, np.ndarray] = field(default_factory=dict)  # PRNN's weights


def resolved_settings(workspace: Workspace) -> dict[str, Any]:
    """All that the method reads, with the size that the estimator chose."""
    settings = workspace.settings
    tree = settings.model_dump(mode="json", exclude=set(unused_sections(settings.method)))
    tree["depth"]["size"] = depth_step(workspace).options.get("size")
    return tree


def recipes(workspace: Workspace) -> dict[str, object]:
    """How the model's inputs are made, down to commits and algorithm versions."""
    settings = workspace.settings
    if settings.method == "prnn":
        return {"prnn": depth_step(workspace).recipe | {"inputs": {"version": _PRNN_VERSION}}}
    steps = {
        name: FeaturesStep.of(workspace, settings.streams[name]) for name in settings.fused_streams
    }
    encoding = {EncodeVideos.folder: {"version": EncodeVideos.version}}
    return {name: step.recipe | encoding for name, step in steps.items()}


def write_model(path: Path, workspace: Workspace, splits: Mapping[int, SplitModel]) -> None:
    settings, own = workspace.settings, next(iter(depth_step(workspace).weights), None)
    resolved = resolved_settings(workspace)
    stored = {name: resolved[name] for name in settings.deciding()}
    stored["run"] = {"batch_size": settings.run.batch_size}  # it decides the last bits of a score
    if own:
        stored["depth"]["model"] = own.identity
    if "streams" in stored:
        stored["streams"] = {name: stored["streams"][name] for name in settings.fused_streams}
    with artifacts.create(
        path, stage="model", settings=stored, recipes=recipes(workspace), splits=list(splits)
    ) as writer:
        if isinstance(own, LocalWeights):
            for file in checkpoint_files(own.path):
                name = "estimator/" + ("head.safetensors" if own.path.is_file() else file.name)
                with file.open("rb") as source:
                    while piece := source.read(_PIECE):
                        rows = np.frombuffer(piece, np.uint8)
                        writer.append(name, rows, plain_rows=2**16)
        for number, split in splits.items():
            lists = {"classes": np.array(split.classes), "tested": np.array(sorted(split.tested))}
            writer.put(lists, f"split{number}/")
            writer.put(split.network, f"split{number}/network/")
            for name, stream in split.streams.items():
                group = f"split{number}/{name}/"
                writer.put({"weight": stream.weight}, group)
                writer.put(asdict(stream.codebook), f"{group}codebook/")
                arrays = stream.classifier.needed_by(settings.fusion.descriptors)
                writer.put(arrays, f"{group}classifier/")


def read_model(path: Path, scratch: Path, device: str) -> tuple[Workspace, dict[int, SplitModel]]:
    """An estimator that the file carries is unpacked under `scratch`, and the settings name it."""
    attributes = artifacts.read_attributes(path)
    if (attributes.get("format"), attributes.get("stage")) != (artifacts.FORMAT, "model"):
        raise Depth2ActionError(f"{path} is not a model. Use the model.h5 in a results folder.")
    stored = json.loads(attributes["settings"])
    folder = scratch / "estimator"
    for name in artifacts.read_layout(path):
        if name.startswith("estimator/"):
            folder.mkdir(exist_ok=True)
            with (folder / Path(name).name).open("wb") as file:
                file.writelines(
                    part.tobytes() for part in artifacts.read_chunks(path, name, _PIECE)
                )
    if folder.exists():
        head = folder / "head.safetensors"
        stored["depth"]["model"] = str(head if head.exists() else folder)
    stored["run"]["device"] = device
    workspace = Workspace(scratch, settings := validate(stored))
    if recipes(workspace) != json.loads(attributes["recipes"]):
        raise Depth2ActionError(
            f"{path} was trained on features that this release computes differently. "
            "Use the release that made it, or train again."
        )
    numbers = json.loads(attributes["splits"])
    return workspace, {n: _read_split(path, f"split{n}", settings) for n in numbers}


def _read_split(path: Path, group: str, settings: Settings) -> SplitModel:
    lists = artifacts.read_arrays(path, "classes", "tested", group=group)
    classes, tested = lists["classes"].tolist(), frozenset(lists["tested"].tolist())
    if settings.method == "prnn":
        return SplitModel(
            classes, tested, network=artifacts.read_arrays(path, group=f"{group}/network")
        )
    streams = {
        name: StreamModel(
            Layout()
            if SOURCES[stream.source].is_aligned
            else Codebook(**artifacts.read_arrays(path, group=f"{group}/{name}/codebook")),
            Classifier(artifacts.read_arrays(path, group=f"{group}/{name}/classifier")),
            float(artifacts.read_arrays(path, "weight", group=f"{group}/{name}")["weight"]),
        )
        for name, stream in settings.streams.items()
    }
    return SplitModel(classes, tested, streams)
