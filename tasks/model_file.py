"""`model.h5`: all that a run learned, as arrays, with any weights that the hub does not have."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from configs.errors import Depth2ActionError
from configs.loading import validate
from models.classifier import Classifier
from models.encoding import Codebook
from storage import artifacts
from storage.weights import LocalWeights, checkpoint_files
from tasks.depth import DepthStep
from tasks.encode import EncodeVideos
from tasks.features import FeaturesStep
from tasks.workspace import Workspace

_PIECE = 2**22


@dataclass(frozen=True)
class StreamModel:
    codebook: Codebook
    classifier: Classifier
    weight: float


@dataclass(frozen=True)
class SplitModel:
    """What one split's training videos taught. `tested` holds its test videos' digests."""

    classes: Sequence[str]
    streams: Mapping[str, StreamModel]
    tested: frozenset[str]


def recipes(workspace: Workspace) -> dict[str, object]:
    """How each fused stream's descriptors are made, down to commits and algorithm versions."""
    settings = workspace.settings
    steps = {
        name: FeaturesStep.of(workspace, settings.streams[name]) for name in settings.fused_streams
    }
    encoding = {EncodeVideos.folder: {"version": EncodeVideos.version}}
    return {name: step.recipe | encoding for name, step in steps.items()}


def write_model(path: Path, workspace: Workspace, splits: Mapping[int, SplitModel]) -> None:
    depth = DepthStep.of(workspace)
    settings, own = depth.settings, depth.weights[0]
    fused = {name: settings.streams[name].model_dump() for name in settings.fused_streams}
    estimator = settings.depth.model_dump() | {"size": depth.size, "model": own.identity}
    run = {"batch_size": settings.run.batch_size}  # it decides the last bits of a score
    stored = settings.deciding() | {"streams": fused, "depth": estimator, "run": run}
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
    return workspace, {n: _read_split(path, f"split{n}", list(settings.streams)) for n in numbers}


def _read_split(path: Path, group: str, names: list[str]) -> SplitModel:
    lists = artifacts.read_arrays(path, "classes", "tested", group=group)
    streams = {
        name: StreamModel(
            Codebook(**artifacts.read_arrays(path, group=f"{group}/{name}/codebook")),
            Classifier(artifacts.read_arrays(path, group=f"{group}/{name}/classifier")),
            float(artifacts.read_arrays(path, "weight", group=f"{group}/{name}")["weight"]),
        )
        for name in names
    }
    return SplitModel(lists["classes"].tolist(), streams, frozenset(lists["tested"].tolist()))
