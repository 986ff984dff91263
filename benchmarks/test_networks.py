"""Training steps and inference, beside eager float32 and the machine's own matrix rate."""

from contextlib import nullcontext
from pathlib import Path

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from stjscc import CompactModel, PaperModel, Setting, fast
from stjscc.training import hardware
from stjscc.training.data.splits import Images, TrainingData
from stjscc.training.link.model import repeated_layers
from stjscc.training.loop.config import Config, TrainedSetting
from stjscc.training.loop.folder import RunFolder
from stjscc.training.loop.processes import Processes
from stjscc.training.loop.recipes import RECIPES
from stjscc.training.loop.trainer import Trainer

SETTING = Setting()
MATRIX_RATE = {}  # FLOP/s by device, once test_matrix_rate has run


def round_trip(model, images):
    S = model.transmit(images, SETTING, 13.0)
    H = fast.draw_channel(2, 2, batch=[len(S)], device=S.device)
    return model.receive(S, H, SETTING, 13.0, size=images.shape[2:])


def rates(kind, shape, passes, device):
    """Describe a time as images/s and as arithmetic. Backward counts as two more forward passes."""
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        round_trip(kind(SETTING), torch.empty(shape))
    flops = passes * counter.get_total_flops()

    def note(seconds):
        text = f"{shape[0] / seconds:.1f} images/s, {flops / seconds / 1e9:.0f} GFLOP/s"
        if device in MATRIX_RATE:
            text += f", {flops / seconds / MATRIX_RATE[device]:.0%} of the matrix rate"
        return text

    return note


def test_matrix_rate(measure, device):
    n, dtype = 8192 if device.type == "cuda" else 2048, hardware.fast_dtype(device)
    a = torch.randn(n, n, dtype=dtype, device=device)
    seconds = measure(
        f"{n}² matrix product, {dtype}",
        lambda: a @ a,
        "torch",
        lambda seconds: f"{2 * n**3 / seconds / 1e9:.0f} GFLOP/s",
    )
    MATRIX_RATE[device] = 2 * n**3 / seconds


@pytest.mark.parametrize("contender", ["stjscc", "eager float32", "without a CUDA graph"])
@pytest.mark.parametrize(("kind", "recipe"), [(PaperModel, "paper"), (CompactModel, "budget")])
def test_training_step(measure, kind, recipe, contender, device):
    tuned, replayed = contender != "eager float32", contender == "stjscc" and device.type == "cuda"
    if contender == "without a CUDA graph" and device.type != "cuda":
        pytest.skip("needs CUDA")
    model, batch = kind(SETTING).to(device), RECIPES[recipe].batch_size
    if not tuned:
        model.to(memory_format=torch.contiguous_format)
    pixels = torch.randint(256, (4096, 3, 32, 32), dtype=torch.uint8)
    config = Config(settings=[TrainedSetting.of(SETTING)], recipe=recipe, steps=10**6)
    dtype = hardware.fast_dtype(device) if tuned else torch.float32
    data = TrainingData(pixels, Images("", "", pixels), photos=None, checksum=0)
    trainer = Trainer(
        model, config, RunFolder(Path()), data, dtype, Processes(), cuda_graph=replayed
    )
    with hardware.compiled(repeated_layers(model)) if tuned else nullcontext():
        measure(
            f"training step, {kind.name}",
            trainer.step,
            contender,
            rates(kind, (batch, 3, 32, 32), 3, device),
            rounds=7 if kind is PaperModel else 40,
        )


@pytest.mark.parametrize(
    ("contender", "kind", "autocast"),
    [
        ("stjscc", CompactModel, False),
        ("under bfloat16 autocast", CompactModel, True),
        ("the paper's model", PaperModel, False),
    ],
)
@pytest.mark.parametrize("shape", [(128, 3, 32, 32), (1, 3, 512, 768)], ids=["batch", "photo"])
def test_transmit_and_receive(measure, contender, kind, autocast, shape, device):
    if autocast and hardware.fast_dtype(device) != torch.bfloat16:
        pytest.skip("no bfloat16 hardware")
    model, images = kind(SETTING).to(device).eval(), torch.rand(shape, device=device)
    note = rates(kind, shape, 1, device)
    with torch.no_grad(), torch.autocast(device.type, torch.bfloat16, autocast):
        measure(
            f"transmit and receive, {shape[0]} of {shape[3]}×{shape[2]}",
            lambda: round_trip(model, images),
            contender,
            note,
            rounds=1 if kind is PaperModel else 10,
        )
