"""Machines that this one is not, by stand-ins for what torch reports of them."""

from contextlib import contextmanager

import pytest
import torch
from helpers import OwnModel
from torch._inductor import exc

import stjscc
from stjscc.training import hardware
from stjscc.training.evaluation import metrics
from stjscc.training.link import draws
from stjscc.training.loop import processes


def test_a_gpu_that_torch_cannot_run_is_passed_over(monkeypatch, caplog):
    def no_kernels(*size, device):
        raise RuntimeError("CUDA error: no kernel image is available\nmore")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", no_kernels)
    assert hardware.pick_device(None).type == "cpu"
    assert "no kernel image" in caplog.text
    with pytest.raises(ValueError, match="cannot run on cuda"):
        hardware.pick_device("cuda")


def test_bfloat16_is_asked_of_the_gpu_that_will_run(monkeypatch):
    current = [0]

    @contextmanager
    def device(chosen):
        current.append(chosen.index)
        yield
        current.pop()

    monkeypatch.setattr(torch.cuda, "device", device)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: current[-1] == 0)
    dtypes = [hardware.fast_dtype(torch.device("cuda", index)) for index in (0, 1)]
    assert dtypes == [torch.bfloat16, torch.float32]


@pytest.mark.usefixtures("no_pictures")
@pytest.mark.parametrize("kind", [exc.TritonMissing, exc.GPUTooOldForTriton])
def test_training_goes_on_without_triton(kind, cifar, monkeypatch):
    def fail(*arguments):
        raise kind.__new__(kind, "no Triton")

    monkeypatch.setattr(torch, "compile", lambda *_, **__: fail)
    monkeypatch.setattr(kind, "__str__", lambda self: "no Triton")
    run = stjscc.train(data=cifar, width=32, steps=1, batch_size=4, compile=True)
    assert run.metrics[-1]["step"] == 1


@pytest.mark.parametrize(
    ("gpus", "has_nccl", "expected"), [(2, True, True), (1, True, False), (2, False, False)]
)
def test_nccl_is_used_only_where_it_works(gpus, has_nccl, expected, monkeypatch):
    backends = []
    monkeypatch.setenv("LOCAL_RANK", "1")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    for name, value in {
        "cuda.device_count": lambda: gpus,
        "cuda.set_device": lambda index: None,
        "distributed.is_torchelastic_launched": lambda: True,
        "distributed.is_nccl_available": lambda: has_nccl,
        "distributed.init_process_group": backends.append,
        "distributed.destroy_process_group": lambda: None,
    }.items():
        monkeypatch.setattr(f"torch.{name}", value)
    with processes.launched():
        assert ("nccl" in backends[0]) == expected


def test_off_the_cpu_ssim_leaves_no_room_for_tf32(monkeypatch):
    seen, blur = [], metrics._blur
    monkeypatch.setattr(metrics, "_blur", lambda x: (seen.append(x.dtype), x[..., 10:, 10:])[1])
    images = torch.empty(1, 3, 16, 16, dtype=torch.uint8, device="meta")
    metrics.score(images, images)
    assert seen == [torch.float64] == [blur(torch.ones(1, 3, 16, 16).double()).dtype]


def test_evaluation_draws_once_for_all_snrs(pixels, monkeypatch):
    keys, make = [], draws.np.random.default_rng
    monkeypatch.setattr(
        draws.np.random, "default_rng", lambda key: (keys.append(key), make(key))[1]
    )
    stjscc.evaluate(OwnModel(stjscc.Setting()), stjscc.Setting(), pixels[:2], [0, 5, 10], draws=2)
    assert len(keys) == len(set(keys)) == 2 * 3
