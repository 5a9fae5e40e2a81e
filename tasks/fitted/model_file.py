"""`model.h5`: all that a run learned, as arrays, with any weights that the hub does not have."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from configs.errors import Depth2ActionError
from configs.loading import validate
from models.streams import check_streams, deciding_settings, unused_sections, uses_depth
from storage.cache import artifacts
from storage.weights import LocalWeights, checkpoint_files
from tasks.fitted.model import SplitModel
from tasks.fitted.prnn import PrnnModel
from tasks.fitted.streams import FusedModel
from tasks.steps.depth import depth_step
from tasks.steps.features import frozen_step
from tasks.steps.workspace import Workspace

_MODELS: dict[str, type[SplitModel]] = {"svm": FusedModel, "prnn": PrnnModel}
_COPY_BYTES = 2**22


def resolved_settings(workspace: Workspace) -> dict[str, Any]:
    """Return the settings that the method reads, with the estimator's input size filled in."""
    settings = workspace.settings
    tree = settings.model_dump(mode="json", exclude=unused_sections(settings))
    if uses_depth(settings):
        tree["depth"]["size"] = depth_step(workspace).options.get("size")
    return tree


def write_model(path: Path, workspace: Workspace, splits: Mapping[int, SplitModel]) -> None:
    stored, embedded = _settings_to_store(workspace)
    recipes = _MODELS[workspace.settings.method].recipes(workspace)
    with artifacts.create(
        path, stage="model", settings=stored, recipes=recipes, splits=sorted(splits)
    ) as writer:
        for name, file in embedded.items():
            with file.open("rb") as source:
                while piece := source.read(_COPY_BYTES):
                    writer.append(name, np.frombuffer(piece, np.uint8), uncompressed_rows=2**16)
        for number, model in splits.items():
            writer.put({"classes": np.array(model.classes)} | model.arrays(), f"split{number}/")


def read_model(path: Path, scratch: Path, device: str) -> dict[int, SplitModel]:
    """Return each split's model. Weights embedded in the file are unpacked under `scratch`."""
    attributes = artifacts.read_attributes(path)
    if (attributes.get("format"), attributes.get("stage")) != (artifacts.FORMAT, "model"):
        raise Depth2ActionError(f"{path} is not a model. Use the model.h5 in a results folder.")
    stored = json.loads(attributes["settings"])
    for file in _unpack(path, "estimator", scratch):
        stored["depth"]["model"] = str(file if file.name == "head.safetensors" else file.parent)
    for file in _unpack(path, "c3d", scratch):
        stored["features"]["c3d_checkpoint"] = str(file)
    if "depth" in stored:  # Before 0.4 there was no such setting, and every frame was estimated.
        stored["depth"].setdefault("keyframe_rate", None)
    stored["run"]["device"] = device
    settings, recipes = validate(stored), json.loads(attributes["recipes"])
    check_streams(settings)
    kind, workspace = _MODELS[settings.method], Workspace(scratch, settings)
    if kind.recipes(workspace) != recipes:
        workspace = Workspace(scratch, settings, is_before_0_4=True)
    if kind.recipes(workspace) != recipes:
        raise Depth2ActionError(
            f"{path} was trained on features that this release computes differently. "
            "Use the release that made it, or train again."
        )
    models = {}
    for number in json.loads(attributes["splits"]):
        arrays = artifacts.read_arrays(path, group=f"split{number}")
        models[number] = kind.from_arrays(workspace, arrays["classes"].tolist(), arrays)
    return models


def _settings_to_store(workspace: Workspace) -> tuple[dict[str, Any], dict[str, Path]]:
    """Return settings that name no local file, and the files to embed by HDF5 dataset name."""
    settings, resolved = workspace.settings, resolved_settings(workspace)
    stored = {name: resolved[name] for name in deciding_settings(settings)}
    stored["run"] = {"batch_size": settings.run.batch_size}  # It decides the last bits of a score.
    embedded = {}
    if uses_depth(settings) and (depth_weights := depth_step(workspace).weights):
        estimator = depth_weights[0]
        stored["depth"]["model"] = estimator.identity
        if isinstance(estimator, LocalWeights):
            for file in checkpoint_files(estimator.path):
                name = "head.safetensors" if estimator.path.is_file() else file.name
                embedded[f"estimator/{name}"] = file
    if "streams" in stored:
        stored["streams"] = {name: stored["streams"][name] for name in settings.fused_streams}
        stored["fusion"]["scores"] = {}
        stored["features"]["c3d_checkpoint"] = None
        for name in settings.fused_streams:
            for weights in frozen_step(workspace, settings.streams[name]).weights:
                if isinstance(weights, LocalWeights):
                    stored["features"]["c3d_checkpoint"] = weights.identity
                    embedded[f"c3d/checkpoint{weights.path.suffix}"] = weights.path
    return stored, embedded


def _unpack(path: Path, group: str, scratch: Path) -> list[Path]:
    files = []
    for name in artifacts.read_layout(path):
        if name.startswith(f"{group}/"):
            files.append(scratch / group / Path(name).name)
            files[-1].parent.mkdir(exist_ok=True)
            with files[-1].open("wb") as file:
                pieces = artifacts.read_chunks(path, name, _COPY_BYTES)
                file.writelines(piece.data for piece in pieces)
    return files
