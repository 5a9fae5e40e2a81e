"""Whether this build of PyTorch can use the machine's GPUs, and true fp32 on them."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch

_OLDEST_DRIVER = {"12": 525, "13": 580}  # by CUDA's major version
_OLDER_BUILD = "cu126"  # PyTorch's build for drivers from 525, and cards from sm_50


@cache
def gpu_problem() -> str | None:
    """Say why the GPUs here can't be used. Return None if they can, or if there are none."""
    if not torch.cuda.device_count() or not torch.version.cuda:
        return None
    with warnings.catch_warnings(action="ignore"):  # PyTorch warns of the same, at length.
        if not torch.cuda.is_available():
            driver = _OLDEST_DRIVER.get(torch.version.cuda.partition(".")[0])
            needed = f"NVIDIA driver {driver} or later" if driver else "a newer NVIDIA driver"
            return (
                f"This machine has a GPU, but CUDA does not start. The installed PyTorch needs "
                f"{needed}: `nvidia-smi` shows yours. If it is older, update it or {_reinstall()}"
            )
        built_for = [name.partition("_")[2].rstrip("af") for name in torch.cuda.get_arch_list()]
        oldest = min(map(int, built_for))
        for index in range(torch.cuda.device_count()):
            major, minor = torch.cuda.get_device_capability(index)
            if 10 * major + minor < oldest:
                return (
                    f"GPU {index}, {torch.cuda.get_device_name(index)}, is sm_{major}{minor}, and "
                    f"the installed PyTorch needs sm_{oldest} or later. Leave it out of "
                    f"CUDA_VISIBLE_DEVICES, or {_reinstall()}"
                )
    return None


def usable_gpus() -> int:
    if gpu_problem() or not torch.cuda.is_available():
        return 0
    return torch.cuda.device_count()


def _reinstall() -> str:
    release = torch.__version__.partition("+")[0]
    return (
        f"install the build for older hardware:\n  pip install torch=={release}+{_OLDER_BUILD} "
        f"--extra-index-url https://download.pytorch.org/whl/{_OLDER_BUILD}"
    )


_lock = threading.Lock()
_users = 0
_callers_precisions: list[str] = []


@contextmanager
def without_tf32() -> Iterator[None]:
    """Make cuDNN compute fp32 convolutions and LSTMs in fp32. By default it keeps only 10 bits.

    The switch is global, so the caller's choice comes back when the last such block ends.
    """
    global _users
    cudnn: Any = torch.backends.cudnn
    layers = cudnn.conv, cudnn.rnn
    with _lock:
        if not _users:
            _callers_precisions[:] = [layer.fp32_precision for layer in layers]
            for layer in layers:
                layer.fp32_precision = "ieee"
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                for layer, precision in zip(layers, _callers_precisions, strict=True):
                    layer.fp32_precision = precision
