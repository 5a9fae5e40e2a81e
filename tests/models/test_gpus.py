import pytest
import torch

from configs.errors import Depth2ActionError
from configs.loading import load_settings
from models.gpus import gpu_problem, without_tf32
from models.runtime import Batcher, choose_runtime
from tasks.steps.workspace import Workspace


@pytest.fixture
def pretend(monkeypatch):
    """Makes PyTorch report the given cards, under a build for CUDA 13."""

    def install(*capabilities, starts=True):
        monkeypatch.setattr(torch.version, "cuda", "13.2")
        monkeypatch.setattr(torch.cuda, "is_available", lambda: starts)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
        monkeypatch.setattr(torch.cuda, "get_device_capability", capabilities.__getitem__)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "a card")
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_80", "sm_90a"])
        gpu_problem.cache_clear()

    yield install
    gpu_problem.cache_clear()


def test_workers_take_the_gpus_in_turn(pretend):
    pretend((7, 5), (8, 9))
    runtimes = [choose_runtime("auto", "auto", cores=1, slot=slot) for slot in range(3)]
    assert [runtime.device.index for runtime in runtimes] == [0, 1, 0]
    assert {runtime.precision for runtime in runtimes} == {"fp16"}


@pytest.mark.parametrize(
    ("capability", "starts", "cause"),
    [
        ((8, 0), False, "driver 580 or later.*cu126"),
        ((7, 0), True, "is sm_70, .* built for sm_75.*cu126"),
        ((12, 0), True, "is sm_120, .*cu132"),
    ],
)
def test_an_unusable_gpu_is_explained(pretend, tmp_path, capsys, capability, starts, cause):
    pretend(capability, starts=starts)
    with pytest.raises(Depth2ActionError, match=f"(?s){cause}"):
        choose_runtime("cuda", "auto", cores=1)
    workspace = Workspace(tmp_path, load_settings("", ""))
    assert [workspace.runtime("fp32").device.type for _ in range(2)] == ["cpu", "cpu"]
    assert capsys.readouterr().err == f"Using the CPU. {gpu_problem()}\n"


def test_the_callers_tf32_comes_back_when_the_last_of_two_overlapping_blocks_ends():
    first, second = without_tf32(), without_tf32()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert torch.backends.cudnn.conv.fp32_precision == "ieee"
    second.__exit__(None, None, None)
    assert torch.backends.cudnn.conv.fp32_precision == "tf32"


@pytest.mark.cuda
def test_an_fp32_convolution_is_exact_to_fp32():
    torch.manual_seed(0)
    runtime, layer = choose_runtime("cuda", "fp32", cores=1), torch.nn.Conv2d(64, 64, 3)
    maps = torch.randn(16, 64, 56, 56)
    expected = layer.double()(maps.double())
    runtime.prepare(layer, cast=True)
    for index, (found,) in Batcher(lambda x: (layer(x),), runtime, 16).map(enumerate(maps.numpy())):
        assert (torch.from_numpy(found) - expected[index]).abs().max() < 5e-5  # TF32 gives 1e-3.
