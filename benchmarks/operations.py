"""How many floating-point operations the plain networks take, and how many this machine can do."""

import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from benchmarks import baseline
from models.runtime import Runtime


def matrix_rate(runtime: Runtime) -> float:
    """Operations a second in the best of several large matrix products."""
    side = 8192 if runtime.device.type == "cuda" else 2048
    matrix = torch.randn(side, side, device=runtime.device, dtype=runtime.dtype)
    seconds = []
    for _ in range(10):
        start = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        seconds.append(time.perf_counter() - start)
    return float(2 * side**3 / min(seconds))


def count_operations(folder: Path, depth_model: str, size: int) -> Counter[str]:
    """By stage, for the videos in `folder`."""
    shapes: Counter[tuple[int, int]] = Counter()
    images = 0
    for path in folder.iterdir():
        frames = baseline.read_frames(path)
        shapes[baseline.scaled(frames[0], size, 14)] += len(frames)
        images += min(len(frames), 5) + int(np.clip((len(frames) - 1) // 10, 1, 5))
    estimate = baseline.load_estimator(depth_model, "cpu")
    return Counter(
        EstimateDepth=sum(count * _count(estimate, shape) for shape, count in shapes.items()),
        ExtractFeatures=images * _count(baseline.load_vgg("cpu"), (224, 224)),
    )


def _count(network: Callable[[Any], object], size: tuple[int, int]) -> int:
    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        network(torch.zeros(1, 3, *size[::-1]))
    return int(counter.get_total_flops())
