"""Run a network over a stream of images, with a suitable device, precision and batch size."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby, islice

import numpy as np
import torch
from torch import Tensor, nn

from configs.errors import Depth2ActionError
from configs.settings import Precision
from models.backbones.winograd import use_winograd
from models.gpus import gpu_problem, usable_gpus, without_tf32

type Outputs = tuple[np.ndarray, ...]

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_MAX_CONCURRENT_BATCHES = 8


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    precision: str
    cores: int

    @property
    def dtype(self) -> torch.dtype:
        return _DTYPES[self.precision]

    @property
    def concurrent_batches(self) -> int:
        """The number of batches run at once. On a CPU, one batch for each core is fastest."""
        return 2 if self.device.type == "cuda" else min(self.cores, _MAX_CONCURRENT_BATCHES)

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.dtype, self.precision != "fp32")

    def prepare(self, network: nn.Module, *, cast: bool) -> nn.Module:
        """Set `network` up for fast inference. `cast` converts all its weights to `dtype`.

        Otherwise only a backbone's linear layers are converted, which autocast would do each batch.
        """
        network.eval().requires_grad_(False).to(self.device, self.dtype if cast else None)
        if self.device.type == "cpu" and self.precision == "fp32":
            use_winograd(network)
        for name, layer in network.named_modules():
            if isinstance(layer, nn.Linear) and "backbone" in name.split("."):
                layer.to(self.dtype)
            if isinstance(layer, nn.Conv2d):
                layer.weight.data = layer.weight.contiguous(memory_format=torch.channels_last)
        return network

    @contextmanager
    def pool(self) -> Iterator[ThreadPoolExecutor]:
        """Yield a pool with a thread for each concurrent batch. The threads divide the cores."""
        threads = max(self.cores // self.concurrent_batches, 1)
        previous_threads = torch.get_num_threads()
        pool = ThreadPoolExecutor(
            self.concurrent_batches, initializer=torch.set_num_threads, initargs=(threads,)
        )
        try:
            with without_tf32():
                yield pool
        finally:
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(previous_threads)


def choose_runtime(device: str, precision: Precision, *, cores: int, slot: int = 0) -> Runtime:
    """Resolve any `auto` setting. Workers take the GPUs in turn, by their `slot`."""
    if device != "cpu" and (gpus := usable_gpus()):
        chosen, fastest = torch.device("cuda", slot % gpus), "fp16"
    elif device == "cuda":
        problem = gpu_problem() or "PyTorch finds no GPU on this machine."
        raise Depth2ActionError(f"run.device is cuda. {problem}")
    else:
        capabilities = torch.cpu.get_capabilities()
        chosen = torch.device("cpu")
        fastest = (
            "bf16" if capabilities.get("avx512_bf16") or capabilities.get("amx_bf16") else "fp32"
        )
    return Runtime(chosen, fastest if precision == "auto" else precision, cores)


class Batcher:
    """Batch images across videos, and run the network while the caller reads and writes."""

    def __init__(
        self, forward: Callable[[Tensor], tuple[Tensor, ...]], runtime: Runtime, batch_size: int
    ) -> None:
        self.forward = forward
        self.runtime = runtime
        self.batch_size = batch_size

    def map[Tag](self, images: Iterable[tuple[Tag, np.ndarray]]) -> Iterator[tuple[Tag, Outputs]]:
        """Yield each image's tag with its row of every output, in order."""
        waiting: deque[tuple[tuple[Tag, ...], Future[Outputs]]] = deque()

        def drain(keep: int) -> Iterator[tuple[Tag, Outputs]]:
            while len(waiting) > keep:
                tags, outputs = waiting.popleft()
                yield from zip(tags, zip(*outputs.result(), strict=True), strict=True)

        with self.runtime.pool() as pool:
            for _, same_shape in groupby(images, key=lambda item: item[1].shape):
                while batch := list(islice(same_shape, self.batch_size)):
                    tags, arrays = zip(*batch, strict=True)
                    waiting.append((tags, pool.submit(self._run, np.stack(arrays))))
                    yield from drain(keep=2 * self.runtime.concurrent_batches)
            yield from drain(keep=0)

    def _run(self, images: np.ndarray) -> Outputs:
        size = self.batch_size
        if len(images) > size:
            parts = [self._run(images[i : i + size]) for i in range(0, len(images), size)]
            return tuple(np.concatenate(outputs) for outputs in zip(*parts, strict=True))
        try:
            return self._run_padded(images, size)
        except torch.OutOfMemoryError:
            if size == 1:
                raise
        self.batch_size = min(self.batch_size, size // 2)
        return self._run(images)

    def _run_padded(self, images: np.ndarray, size: int) -> Outputs:
        # Kernels are chosen by shape, so with one batch size a result is the same to the last
        # bit whichever videos shared its batch, and a resumed run equals a continuous one.
        padded = torch.from_numpy(images[np.arange(size) % len(images)])
        with torch.inference_mode(), self.runtime.autocast():
            outputs = self.forward(padded.to(self.runtime.device))
        return tuple(output[: len(images)].float().cpu().numpy() for output in outputs)
