"""The available depth estimators, their weights, and how to load them."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import models.depth
from configs.errors import Depth2ActionError
from models.backbones import DINOV2, VGG16
from storage.cache.atomic import read_json
from storage.weights import HubWeights, Weights, local_weights, pinned_weights
from tasks.steps.workspace import Workspace

if TYPE_CHECKING:
    from models.depth.estimator import Estimator
    from models.depth.head import Head

_PRETRAINED_SIZE = 238
_USE_BUILTIN = "Or use the estimator that comes with the package: --set depth.model=builtin"


@dataclass(frozen=True)
class EstimatorEntry:
    """`load` takes the path of each of `weights`, the first of which is the estimator's own."""

    weights: tuple[Weights, ...]
    load: Callable[..., Estimator]
    size: int
    version: int = 1


@dataclass(frozen=True)
class HeadEntry:
    head: Callable[[], type[Head]]
    backbone: HubWeights
    size: int


def _builtin() -> type[Head]:
    from models.depth.builtin import BuiltinHead

    return BuiltinHead


def _eigen() -> type[Head]:
    from models.depth.eigen import EigenHead

    return EigenHead


def _dcnf() -> type[Head]:
    from models.depth.dcnf import DcnfHead

    return DcnfHead


HEADS = {
    "builtin": HeadEntry(_builtin, HubWeights.named(DINOV2), size=196),
    "eigen": HeadEntry(_eigen, HubWeights.named(VGG16), size=160),
    "dcnf": HeadEntry(_dcnf, HubWeights.named(VGG16), size=160),
}


def shipped_head(kind: str) -> Path:
    return Path(models.depth.__file__).with_name(f"{kind}.safetensors")


def head_kind(model: str) -> str:
    """Return the key in `HEADS` for a name or a head's file. Other models give `builtin`."""
    if model in HEADS:
        return model
    if (path := Path(model).expanduser()).is_file():
        return str(_read_recipe(path).get("kind", "builtin"))
    if "/" not in model and not path.exists():
        raise Depth2ActionError(f"depth.model is {model!r}. TrainDepth trains: {', '.join(HEADS)}")
    return "builtin"


def _read_recipe(head: Path) -> dict[str, object]:
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(head, "numpy") as file:
            return dict(json.loads((file.metadata() or {}).get("recipe", "{}")))
    except SafetensorError as error:
        raise _not_a_head(head) from error


def _not_a_head(path: Path) -> Depth2ActionError:
    return Depth2ActionError(f"{path} is not a depth head that TrainDepth wrote")


def _load_head(entry: HeadEntry, file: Path, backbone: Path) -> Estimator:
    from safetensors.torch import load_file

    try:
        head = entry.head().shaped_like(state := load_file(file))
        head.load_state_dict(state)
    except (KeyError, RuntimeError) as error:
        raise _not_a_head(file) from error
    return head.to_estimator(head.load_backbone(backbone))


def _load_pretrained(folder: Path, *, is_before_0_4: bool = False) -> Estimator:
    from models.depth.pretrained import load_as_before_0_4, load_pretrained

    return load_as_before_0_4(folder) if is_before_0_4 else load_pretrained(folder)


def _is_depth_anything(weights: Weights) -> bool:
    """Tell without downloading anything, since every host must derive the same keys offline."""
    if isinstance(weights, HubWeights):
        return bool(re.search(r"/depth-anything", weights.repository, re.IGNORECASE))
    config = read_json(weights.path / "config.json")
    return isinstance(config, dict) and config.get("model_type") == "depth_anything"


def find_estimator(workspace: Workspace) -> EstimatorEntry:
    """`depth.model` is one of `HEADS`, a head's file, a checkpoint's folder or a hub name."""
    model, work_dir = workspace.settings.depth.model, workspace.root
    path = shipped_head(model) if model in HEADS else Path(model).expanduser()
    weights: Weights
    if path.exists():
        weights = local_weights(path, work_dir / "index")
    elif re.fullmatch(r"\w[\w.-]*/\w[\w.-]*(?<!\.safetensors)(@[\w.-]+)?", model):
        weights = pinned_weights(model, work_dir / "pins", _USE_BUILTIN)
    else:
        raise Depth2ActionError(
            f"depth.model is {model!r}. It must be {', '.join(HEADS)}, a hub name (owner/model), "
            "the folder of a transformers depth model, or a head that TrainDepth wrote."
        )
    if path.is_file():
        entry = HEADS[head_kind(model)]
        return EstimatorEntry((weights, entry.backbone), partial(_load_head, entry), entry.size)
    if _is_depth_anything(weights):  # It has always been read correctly, so its maps stay current.
        return EstimatorEntry((weights,), _load_pretrained, _PRETRAINED_SIZE)
    if workspace.is_before_0_4:
        load = partial(_load_pretrained, is_before_0_4=True)
        return EstimatorEntry((weights,), load, _PRETRAINED_SIZE)
    return EstimatorEntry((weights,), _load_pretrained, _PRETRAINED_SIZE, version=2)
