"""A user's loss, optimiser, schedule, dataset, callback and class."""

import json
import random
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import OwnModel
from PIL import Image
from torch.optim.lr_scheduler import LambdaLR, ReduceLROnPlateau
from torch.testing import assert_close
from torch.utils.data import Dataset, TensorDataset

import stjscc
from stjscc import Setting
from stjscc.training.cli import main
from stjscc.training.evaluation.metrics import score
from stjscc.training.loop.config import Config
from stjscc.training.loop.losses import LOSSES

pytestmark = pytest.mark.usefixtures("no_pictures")


class Augmented(Dataset):
    """Labelled 16×24 crops, drawn with each of the generators that transforms use."""

    def __init__(self, pixels):
        self.pixels, self.read = pixels, []

    def __len__(self):
        return len(self.pixels)

    def __getitem__(self, index):
        self.read.append(index)
        top, left = random.randrange(16), np.random.randint(8)  # noqa: NPY002
        return self.pixels[index, :, top : top + 16, left : left + 24] / 255 * torch.rand(()), 7


def train(data, **options):
    return stjscc.train(OwnModel, Setting(), data, **{"batch_size": 4, "device": "cpu"} | options)


def absolute(sent, received):
    return (sent - received).abs().mean()


def test_a_run_with_every_part_of_ones_own_resumes_exactly(pixels):
    options = {
        "loss": absolute,
        "optimizer": partial(torch.optim.SGD, lr=0.1, momentum=0.9),
        "schedule": partial(LambdaLR, lr_lambda=lambda step: np.cos(step / 9)),
        "steps": 10,
    }
    rows = []

    def note_and_break(row):
        rows.append(row)
        if row["step"] == 3:
            raise KeyboardInterrupt

    whole = train(Augmented(pixels[:20]), out="whole", **options)
    with pytest.raises(KeyboardInterrupt):
        train(Augmented(pixels[:20]), out="a", on_validation=note_and_break, **options)
    for change, message in [
        ({"loss": None}, "a loss of your own, absolute.*Give it again"),
        ({"optimizer": torch.optim.Adam}, "another optimizer: the run has own SGD"),
    ]:
        with pytest.raises(ValueError, match=message):
            train(Augmented(pixels[:20]), out="a", resume=True, **options | change)
    with pytest.raises(ValueError, match="a dataset of class Augmented, which no file holds"):
        train(None, out="a", resume=True, **options)
    run = train(Augmented(pixels[:20]), out="a", resume=True, on_validation=rows.append, **options)
    assert rows == run.metrics
    assert [row["loss"] for row in rows] == [row["loss"] for row in whole.metrics]
    states = [torch.load(f"{name}/state.pt")["parts"][:2] for name in ("a", "whole")]
    assert_close(states[0][0], states[1][0], rtol=0, atol=0)
    assert states[0][1]["param_groups"][0]["lr"] == pytest.approx(0.1 * np.cos(10 / 9))


def test_the_optimiser_descends_the_loss_whose_lowest_weights_are_kept(pixels):
    """This loss asks for a bright picture, which PSNR does not."""
    model = OwnModel(Setting())
    before = model.decoder.bias.detach().clone()
    optimizer = torch.optim.SGD([model.decoder.bias], lr=0.3)
    plateau = ReduceLROnPlateau(optimizer, patience=0, threshold=10, threshold_mode="abs")
    run = stjscc.train(
        model, data=pixels[:20], steps=3, loss=lambda sent, received: -received.mean((1, 2, 3)),
        optimizer=optimizer, schedule=plateau, bf16=False, device="cpu",
    )  # fmt: skip
    assert run.metrics[-1]["validation_psnr_db"] < run.metrics[0]["validation_psnr_db"]
    assert_close(model.decoder.bias.detach(), before + (0.3 + 0.3 + 0.03) / 3)


def test_without_a_schedule_each_group_keeps_its_own_peak_rate(pixels):
    model = OwnModel(Setting())
    groups = [{"params": model.encoder.parameters(), "lr": 1e-2}, {"params": [model.decoder.bias]}]
    optimizer = torch.optim.AdamW(groups, lr=1e-4)
    stjscc.train(model, data=pixels[:20], steps=1, optimizer=optimizer)
    assert [group["lr"] for group in optimizer.param_groups] == pytest.approx([2e-4, 2e-6])


def test_the_ms_ssim_loss_is_the_score_and_has_finite_gradients(pixels, device):
    sent = pixels[:36].view(6, 6, 3, 32, 32).permute(2, 0, 3, 1, 4).reshape(1, 3, 192, 192)
    sent, loss = sent.to(device), LOSSES["ms-ssim"]
    expected = 1 - score(sent, sent // 2)["ms_ssim"].item()
    assert loss(sent / 255, sent // 2 / 255).item() == pytest.approx(expected, abs=1e-5)
    opposite = (1 - pixels[:4].to(device) / 255).requires_grad_()
    loss(pixels[:4].to(device) / 255, opposite).sum().backward()
    assert opposite.grad.isfinite().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "l1"}, "unknown loss 'l1'. Choose from: mse, log-mse, ms-ssim"),
        ({"loss": lambda sent, received: sent - received}, r"not \(4, 3, 32, 32\)"),
        ({"optimizer": torch.optim.SGD([torch.zeros(1)])}, "none of the model's parameters"),
        ({"model": "compact", "width": 32, "recipe": "any-link", "loss": "mse"}, "no loss fits"),
        ({"model": lambda a, b: None}, "no argument but the setting"),
        ({"data": Dataset()}, "needs __len__"),
        ({"data": TensorDataset(-torch.ones(9, 3, 8, 8))}, "item 0 of the dataset"),
    ],
)
def test_a_wrong_part_is_named(options, message, pixels):
    with pytest.raises(ValueError, match=message):
        stjscc.train(**{"model": OwnModel, "data": pixels[:5], "steps": 1} | options)


def test_the_loader_augments_afresh_and_never_reads_validation_images(pixels):
    dataset, state = Augmented(pixels[:10]), random.getstate()
    batches = stjscc.loader(dataset, 9, seed=3)
    dataset.read.clear()
    first, second = (batch for batch, _ in zip(batches, range(2), strict=False))
    assert sorted(dataset.read[:18]) == sorted([*range(9)] * 2)
    assert (first.shape, random.getstate()) == ((9, 3, 16, 24), state)
    assert not torch.isin(first.sum((1, 2, 3)), second.sum((1, 2, 3))).any()
    assert torch.equal(batches[0], first)


def test_a_dataset_of_pillow_images_can_be_scored_but_not_batched_at_mixed_sizes():
    class Pictures(list, Dataset):
        pass

    dataset = Pictures({"image": Image.new("L", (16, side))} for side in (16, 32, 16))
    assert stjscc.evaluate(OwnModel(Setting()), Setting(), dataset, 9).images == 3
    with pytest.raises(ValueError, match=r"crop its images to one size: it has \(16, 16\)"):
        train(dataset, steps=1)


def test_tensorboard_gets_each_validation(pixels, monkeypatch):
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    run = train(pixels[:20], steps=2, tensorboard=True, out="a")
    events = reader.EventAccumulator("a/tensorboard").Reload().Scalars("validation_psnr_db")
    expected = {row["step"]: row["validation_psnr_db"] for row in run.metrics}
    assert {event.step: event.value for event in events} == pytest.approx(expected)
    monkeypatch.setitem(sys.modules, "torch.utils.tensorboard", None)
    with pytest.raises(ModuleNotFoundError, match="pip install tensorboard"):
        train(pixels[:20], steps=2, tensorboard=True, out="b")
    assert not Path("b").exists()


def test_the_command_line_trains_resumes_tunes_and_scores_a_class(cifar, capsys):
    shared = f"--model helpers:OwnModel --data {cifar} --batch-size 4"
    main(f"train {shared} --ratio 1/12 --loss MS_SSIM --steps 1 --out a".split())
    main(f"train {shared} --resume --steps 2 --out a".split())
    main(f"train {shared} --weights a --steps 1 --learning-rate 1e-12 --out b".split())
    assert Config.load("a/config.json").loss == "ms-ssim"
    trained, tuned = (stjscc.load(name, OwnModel(Setting(ratio="1/12"))) for name in "ab")
    assert_close(tuned.state_dict(), trained.state_dict())
    main(f"evaluate --model helpers:OwnModel --weights b --data {cifar} --json r.json".split())
    expected = stjscc.evaluate(tuned, Setting(ratio="1/12"), cifar).curve
    assert stjscc.Result.load("r.json").curve == pytest.approx(expected, abs=1e-3)
    with pytest.raises(SystemExit):
        main(["evaluate", "--weights", "b"])
    assert "--model package.module:Class" in capsys.readouterr().err


@pytest.mark.parametrize(
    "edit",
    [
        {"model": {"name": "planted:Net"}},
        {"model": {"name": "custom", "class": "planted:Net"}},
        {"loss": "planted:Net"},
        {"loss": "own planted:Net"},
        {"optimizer": "planted:Net"},
    ],
)
def test_no_configuration_makes_code_run(edit, cifar, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    Path("planted.py").write_text("open('ran', 'w').close()\nclass Net: pass")
    Path("config.json").write_text(json.dumps({"data": str(cifar), "steps": 1} | edit))
    with pytest.raises(SystemExit):
        main(["train", "--config", "config.json"])
    assert not Path("ran").exists()
