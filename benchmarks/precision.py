"""How far another batch size or precision moves a model's answers.

python -m benchmarks.precision MODEL CLIPS... [--every 10] [--device cuda]

A CPU that lacks bf16 or fp16 would take ten times as long in them. So on a CPU, the products take
rounded inputs, add up in fp32 and round the result, as the hardware for those precisions does.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from configs.loading import validate
from pipeline.reports.console import print_table
from storage.media.files import find_videos
from storage.media.footage import FileFootage
from tasks.fitted.model import SplitModel
from tasks.fitted.model_file import read_model
from tasks.steps.chain import Chain
from tasks.steps.workspace import Workspace

type Changes = dict[str, dict[str, object]]  # By section and setting.

_CHANGES: dict[str, Changes] = {
    "run.batch_size=1": {"run": {"batch_size": 1}},
    "run.batch_size=7": {"run": {"batch_size": 7}},
    "fp16": {"depth": {"precision": "fp16"}, "features": {"precision": "fp16"}},
    "bf16": {"depth": {"precision": "bf16"}, "features": {"precision": "bf16"}},
}


def in_fp32(product: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    def rounded(*arguments: Any, **options: Any) -> torch.Tensor:
        if not torch.is_autocast_enabled("cpu"):
            return product(*arguments, **options)
        kind = torch.get_autocast_dtype("cpu")
        inputs = (each.to(kind).float() if torch.is_tensor(each) else each for each in arguments)
        with torch.autocast("cpu", enabled=False):
            return product(*inputs, **options).to(kind)

    return rounded


def answers(model: SplitModel, changes: Changes, clips: list[Path]) -> np.ndarray:
    """Return the model's probabilities under changed settings, as (clips, classes)."""
    stored = model.workspace
    tree = stored.settings.model_dump()
    for section, values in changes.items():
        tree[section] |= values
    settings = validate(tree)
    workspace = Workspace(stored.root, settings, stored.is_before_0_4)
    changed, rows = model.from_arrays(workspace, model.classes, model.arrays()), []
    for clip in clips:
        with Chain(FileFootage(str(clip))) as chain:
            rows.append(changed.predict(chain, [None])[0])
    return np.array(rows)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path, help="a model.h5, of which the first split is used")
    parser.add_argument("clips", type=Path, nargs="+", help="folders of videos")
    parser.add_argument("--every", type=int, default=1, help="take one video in this many")
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()
    clips = [folder / name for folder in arguments.clips for name in find_videos(folder)]
    clips = sorted(clips)[:: arguments.every]
    for name in ("linear", "conv2d", "scaled_dot_product_attention"):
        setattr(functional, name, in_fp32(getattr(functional, name)))

    with tempfile.TemporaryDirectory() as scratch:
        model, *_ = read_model(arguments.model, Path(scratch), arguments.device).values()
        expected, rows = answers(model, {}, clips), []
        for title, changes in _CHANGES.items():
            found = answers(model, changes, clips)
            kept = np.sum(found.argmax(axis=1) == expected.argmax(axis=1))
            rows.append([title, f"{kept} of {len(clips)}", f"{np.abs(found - expected).max():.4f}"])
    print_table(["Change", "Labels kept", "Largest move of a probability"], rows)


if __name__ == "__main__":
    main()
