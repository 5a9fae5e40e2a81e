"""Check that this build of PyTorch can use the machine's GPUs, and turn off TF32 on them."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch

_MIN_DRIVER = {"12": 525, "13": 580}  # The keys are CUDA's major versions.


@cache
def gpu_problem() -> str | None:
    """Say why the GPUs here can't be used. Return None if they can, or if there are none."""
    if not torch.cuda.device_count() or not torch.version.cuda:
        return None
    with warnings.catch_warnings(action="ignore"):  # PyTorch warns of the same, at length.
        if not torch.cuda.is_available():
            driver = _MIN_DRIVER.get(torch.version.cuda.partition(".")[0])
            needed = f"NVIDIA driver {driver} or later" if driver else "a newer NVIDIA driver"
            return (
                f"This machine has a GPU, but CUDA does not start. The installed PyTorch needs "
                f"{needed}, and `nvidia-smi` shows yours. Update it or, for a driver from 525 and "
                f"a card up to sm_90 (H100), install another build:\n{_install_command('cu126')}"
            )
        built_for = torch.cuda.get_arch_list()
        for index in range(torch.cuda.device_count()):
            major, minor = torch.cuda.get_device_capability(index)
            if not any(_runs_on(target, major, minor) for target in built_for):
                return (
                    f"GPU {index}, {torch.cuda.get_device_name(index)}, is sm_{major}{minor}, and "
                    f"the installed PyTorch is built for {', '.join(built_for)}. Leave it out of "
                    "CUDA_VISIBLE_DEVICES, or install another build:\n"
                    + _install_command("cu126" if major < 10 else "cu132")
                )
    return None


def usable_gpus() -> int:
    if gpu_problem() or not torch.cuda.is_available():
        return 0
    return torch.cuda.device_count()


def _runs_on(target: str, major: int, minor: int) -> bool:
    """Return whether code that was built for `target` runs on a card.

    `sm_80` runs on later cards of its generation, and `compute_80` on any later card.
    """
    kind, _, number = target.partition("_")
    needed = divmod(int(number.rstrip("af")), 10)
    return needed <= (major, minor) and (kind == "compute" or needed[0] == major)


def _install_command(build: str) -> str:
    release = torch.__version__.partition("+")[0]
    index = f"https://download.pytorch.org/whl/{build}"
    return f"  pip install torch=={release}+{build} --extra-index-url {index}"


_lock = threading.Lock()
_open_blocks = 0
_saved_precisions: list[str] = []


@contextmanager
def without_tf32() -> Iterator[None]:
    """Make cuDNN compute fp32 convolutions and LSTMs in fp32. By default it keeps only 10 bits.

    The switch is global, so the caller's choice comes back when the last such block ends.
    """
    global _open_blocks
    cudnn: Any = torch.backends.cudnn
    layers = cudnn.conv, cudnn.rnn
    with _lock:
        if not _open_blocks:
            _saved_precisions[:] = [layer.fp32_precision for layer in layers]
            for layer in layers:
                layer.fp32_precision = "ieee"
        _open_blocks += 1
    try:
        yield
    finally:
        with _lock:
            _open_blocks -= 1
            if not _open_blocks:
                for layer, precision in zip(layers, _saved_precisions, strict=True):
                    layer.fp32_precision = precision
