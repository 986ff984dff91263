"""A user's metrics, and LPIPS."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import stjscc
from stjscc import Result, Setting
from stjscc.training.cli import main
from stjscc.training.evaluation.further import FurtherMetrics


def squared(sent, received):
    return (sent - received).square().mean((1, 2, 3))


def test_a_users_metric_sees_what_psnr_does(run, pixels):
    options = {"snr_db": [-20, 25], "draws": 3, "metrics": {"Mine": squared}}
    for result in (
        stjscc.evaluate(run.model, Setting(), pixels[:5], **options),
        stjscc.separation_bound(Setting(), pixels[:5], codec="jpeg", train_data=pixels, **options),
    ):
        result.save("r.json")
        for point, stored in zip(result.points, Result.load("r.json").points, strict=True):
            mse = point.per_image["mse"]
            np.testing.assert_allclose(point.per_image["Mine"], mse, rtol=1e-4)
            expected = mse.mean(), mse.mean(1).std(ddof=1) / 5**0.5
            assert stored.scores["Mine"] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        ({"a": lambda sent, received: squared(sent, received).mean()}, "each of 2 images, not 1"),
        ({"a": lambda sent, received: [1, float("nan")]}, "a gave a value that is not finite"),
        ({"=cmd()": squared}, "must start with a letter"),
        ({"ssim": squared}, "cannot be called 'ssim'"),
        ({"mse": squared}, "cannot be called 'mse'"),
        (["fid"], "unknown metric 'fid'. Choose from: lpips"),
        (squared, "with its name"),
    ],
)
def test_a_wrong_metric_is_named(metrics, message, pixels):
    with pytest.raises((ValueError, FloatingPointError, TypeError), match=message):
        FurtherMetrics(metrics)(pixels[:2], pixels[:2])


def test_the_command_takes_a_function_from_the_current_folder(run, cifar, monkeypatch, capsys):
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("my_scores.py").write_text("def seven(sent, received):\n    return [7] * len(sent)\n")
    options = f"--data {cifar} --limit 2 --snr 9 --metric my_scores:seven MS-SSIM --csv a.csv"
    main(f"evaluate --weights {run.folder} {options}".split())
    assert Result.load("a.csv").points[0].scores["seven"] == (7, 0)
    assert "seven" in capsys.readouterr().out


@pytest.fixture
def alexnet(monkeypatch):
    """Random features stand in for the download. LPIPS's own weights come with TorchMetrics."""
    pytest.importorskip("torchmetrics")
    models = pytest.importorskip("torchvision").models
    with torch.device("meta"):
        network = models.alexnet()
    for layer in network.features.to_empty(device="cpu"):
        getattr(layer, "reset_parameters", list)()
    monkeypatch.setattr(models, "alexnet", lambda weights: network)
    return models


def test_lpips_is_the_librarys_for_each_image(alexnet, pixels):
    further, sent = FurtherMetrics("LPIPS"), pixels[:3]
    assert "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD" not in os.environ
    theirs = further.functions["lpips"].network.net  # which takes images from -1 to 1
    received = torch.stack([sent[0], sent[1] // 2, 255 - sent[2]])
    expected = theirs(sent / 127.5 - 1, received / 127.5 - 1).flatten().tolist()
    assert 0 == expected[0] < expected[1]
    for count in (3, 1, 2):
        ours = further(sent[:count], received[:count])["lpips"]
        assert ours.tolist() == pytest.approx(expected[:count], rel=1e-3)
    with pytest.raises(ValueError, match="31 pixels a side, not 30"):
        further(sent[..., :30], sent[..., :30])


def test_a_failed_download_of_lpips_gets_one_line(alexnet, monkeypatch):
    def offline(weights):
        raise ConnectionError("no route")

    monkeypatch.setattr(alexnet, "alexnet", offline)
    with pytest.raises(OSError, match=r"could not get LPIPS's alex network.*no route"):
        FurtherMetrics("lpips")


def test_without_the_extra_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "torchvision", None)
    with pytest.raises(ModuleNotFoundError, match="pip install torchmetrics torchvision"):
        FurtherMetrics("lpips")
