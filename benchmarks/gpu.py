"""Check and time the GPU path. It needs no network, weights or data. Run nothing else meanwhile.

python -m benchmarks.gpu

It runs every CUDA test, and then times video to features beside `baseline.py`.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
import torch

from benchmarks.harness import BUILTIN, VIDEO_STAGES, gather, write_clip
from benchmarks.random_weights import fill_cache
from benchmarks.speed import WHOLE_COMMAND, Seconds, run_ours, run_stock, to_features
from configs.errors import Depth2ActionError
from models.runtime import choose_runtime
from pipeline.reports.console import print_table
from tasks.cluster.hardware import available_cores

_SCENES = 20
_FRAMES = 150  # in a clip, as in UCF101
_HEIGHT, _WIDTH = 240, 320
_SMALL_SET, _LARGE_SET = 40, 1000  # clips


def draw_scene(rng: np.random.Generator) -> np.ndarray:
    """Draw a disc that crosses a panning background, which compresses about as real video does."""
    background = np.zeros((_HEIGHT, _WIDTH + _FRAMES, 3))
    for cell in (64, 16, 4):
        noise = rng.normal(size=(_HEIGHT // cell, _WIDTH // cell, 3))
        background += 5 * cell**0.5 * cv2.resize(noise, background.shape[1::-1])
    background = (128 + background).clip(0, 255).astype(np.uint8)
    frames = np.stack([background[:, left : left + _WIDTH] for left in range(_FRAMES)])
    row, color = int(rng.integers(_HEIGHT)), rng.integers(256, size=3).tolist()
    for index, frame in enumerate(frames):
        cv2.circle(frame, (2 * index, row), 50, color, -1)
    return frames


def make_sets(folder: Path) -> tuple[Path, Path]:
    """Return the folders of a small and a large set of clips."""
    rng, scenes = np.random.default_rng(0), folder / "scenes"
    scenes.mkdir()
    for number in range(_SCENES):
        write_clip(scenes / f"{number}.avi", draw_scene(rng), _FRAMES)
    small, large = folder / "small", folder / "large"
    for each, clips in ((small, _SMALL_SET), (large, _LARGE_SET)):
        each.mkdir()
        gather([scenes], each / "clips", clips // _SCENES)
    return small, large


def time_stages(folder: Path) -> None:
    small, large = make_sets(folder)
    overrides = f"{BUILTIN} run.device=cuda"
    stock = run_stock(small, "videos", "clips", small, "--device", "cuda")
    ours = run_ours(to_features(small, "work", overrides), small)
    at_scale = run_ours(to_features(large, "work", overrides), large)

    def rate(seconds: Seconds, stage: str, clips: int) -> str:
        return f"{clips * _FRAMES / seconds[stage]:,.0f}"

    print(f"Frames a second, start-up included, on clips of {_FRAMES} frames at {_WIDTH}x{_HEIGHT}")
    header = [f"Baseline, {_SMALL_SET} clips", "Ours", "Ratio", f"Ours, {_LARGE_SET:,} clips"]
    rows = [
        [
            stage,
            rate(stock, stage, _SMALL_SET),
            rate(ours, stage, _SMALL_SET),
            f"{stock[stage] / ours[stage]:.2f}",
            rate(at_scale, stage, _LARGE_SET),
        ]
        for stage in (*VIDEO_STAGES, WHOLE_COMMAND)
    ]
    print_table(["Stage", *header], rows)


def run_cuda_tests() -> int:
    processes = min(available_cores() // 2, 6)
    options = ["-q", "-m", "cuda", f"--numprocesses={processes}", "--dist=load"]
    checkout = Path(__file__).parents[1]
    return subprocess.call([sys.executable, "-m", "pytest", *options], cwd=checkout)


def main() -> None:
    argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    ).parse_args()
    try:
        choose_runtime("cuda", "auto", cores=1)
    except Depth2ActionError as error:
        sys.exit(f"This benchmark needs a GPU: {error}")
    machine = f"{torch.cuda.get_device_name()}, {available_cores()} cores"
    print(f"{machine}, torch {torch.__version__}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        fill_cache(Path(folder, "hub"))
        os.environ.update(HF_HUB_CACHE=f"{folder}/hub", HF_HUB_OFFLINE="1")
        exit_code = run_cuda_tests()
        time_stages(Path(folder))
    sys.exit(exit_code)


if __name__ == "__main__":
    main()
