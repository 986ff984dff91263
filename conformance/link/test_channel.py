"""Other channels than known Rayleigh fading, through training, scoring and sending."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import gaussian
from PIL import Image
from torch.testing import assert_close

import stjscc
from stjscc import Channel, Result, Setting, fast
from stjscc.training.cli import main
from stjscc.training.data import channel_files
from stjscc.training.link.draws import BatchDraws

MULTIPLEXING = Setting("multiplexing")


@pytest.fixture
def measured():
    matrices = 3e-6 * gaussian(np.random.default_rng(0), 5, 2, 2) * np.arange(1, 6)[:, None, None]
    np.save("mine.npy", matrices)
    return matrices


def psnr(model, channel, pixels, setting=MULTIPLEXING):
    return stjscc.evaluate(
        model, setting, pixels[:32], 13, channel=channel, structural=False
    ).curve[13]


@pytest.mark.parametrize(
    "options",
    [{}, {"correlation": 0.8}, {"correlation": 0.5, "rician_k_db": 3}, {"matrices": "mine.npy"}],
    ids=str,
)
def test_the_snr_keeps_its_meaning_and_the_receiver_knows_its_noise(options, measured, device):
    channel, X = Channel(**options, pilots=2), fast.pilot_matrix(2, 2, device=device)
    H = channel.distribution(fast.draw_channel(2, 2, batch=[40_000], device=device))
    assert float(H.abs().square().mean()) == pytest.approx(1, abs=0.02)
    draws = BatchDraws(torch.Generator(device).manual_seed(1), len(H))
    Y = fast.apply_channel(X, H, 0.0, fast.draw_noise(H.shape, device=device))
    estimate = channel.receiver.estimate(H, MULTIPLEXING, 0.0, 2, draws)
    Y, known = channel.receiver.observe(Y, *estimate, 0.0)
    rest = Y - 0.5**0.5 * known @ X
    assert float(rest.abs().square().mean()) == pytest.approx(1, abs=0.015)
    assert float((rest * (known @ X).conj()).mean().abs()) < 0.015


def test_a_file_is_scaled_as_a_whole_and_drawn_evenly(measured):
    channel, factor = Channel(matrices="mine.npy"), np.mean(abs(measured) ** 2) ** -0.5
    assert channel.record()["scaled_by"] == pytest.approx(factor)
    drawn = channel.distribution(fast.draw_channel(2, 2, batch=[5000])).numpy()
    hits = np.isclose(drawn[:, None], factor * measured).all((2, 3))
    assert hits.sum() == 5000
    assert abs(hits.sum(0) - 1000).max() < 100


@pytest.mark.parametrize(
    "saved", [np.asfortranarray, lambda a: a.astype(">c8"), lambda a: a * 1e-30]
)
def test_a_file_as_others_save_it_gives_the_same_channels(saved, measured):
    np.save("Other ü.npy", saved(measured))
    white = fast.draw_channel(2, 2, batch=[20])
    assert_close(*(Channel(matrices=f).distribution(white) for f in ("mine.npy", "Other ü.npy")))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (np.ones((2, 2)), r"or \(N, Nr, Nt\), not float64 \(2, 2\)"),
        (np.ones((2, 2, 50)), r"has the shape \(2, 2, 50\).*\(N, 2, 2\)"),
        (np.ones((0, 2, 2)), r"\(0, 2, 2\)"),
        (
            np.array([1, 1, np.nan, np.inf])[:, None, None] * np.ones((2, 2)),
            "NaN.* 2 of.*first at 2",
        ),
        (np.zeros((3, 2, 2)), "mean power of 0"),
        (np.full((3, 2, 2), None), "not a .npy file of numbers"),
        (np.ones((251, 2, 2)), "past the limit"),
    ],
)
def test_a_wrong_file_is_named_before_training(content, message, monkeypatch):
    monkeypatch.setattr(channel_files, "MAX_ENTRIES", 1000)
    np.save("bad.npy", content)
    with pytest.raises(ValueError, match=rf"bad\.npy.*{message}"):
        stjscc.train(channel=Channel(matrices="bad.npy"), steps=1, out="a")
    assert not Path("a").exists()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("evaluate --pilots 1", "at least 2 pilots, not 1"),
        ("train --pilots 0", "pilots must be from 1"),
        ("evaluate --pilots 0%", "or a share like 2%"),
        ("evaluate --correlation 1", "below 1"),
        ("evaluate --rician-k nan", "Rician K must be"),
        ("evaluate --awgn --nr 2", "one antenna at each end"),
        ("evaluate --awgn --rician-k 3", "choose one"),
        ("evaluate --awgn --pilots 2", "takes no pilots"),
        ("evaluate --channels gone.npy", "gone.npy"),
        ("baseline --pilots 4", "takes no pilots"),
    ],
)
def test_refusals(command, message, capsys):
    with pytest.raises(SystemExit):
        main(command.split())
    assert message in capsys.readouterr().err


def test_quality_follows_the_channel(pixels):
    model = stjscc.load()
    few, many, known = (psnr(model, Channel(pilots=n), pixels) for n in (2, 2000, None))
    assert few < known - 0.5
    assert many == pytest.approx(known, abs=0.05)
    assert psnr(model, Channel(correlation=0.9), pixels) < known - 0.5
    single = Setting("multiplexing", nt=1, nr=1)
    assert (
        psnr(model, Channel(awgn=True), pixels, single) > psnr(model, Channel(), pixels, single) + 1
    )


def test_results_record_the_channel_and_pay_for_pilots(measured, cifar, capsys):
    channel = "--channels mine.npy --pilots 8"
    main(f"evaluate --data {cifar} --limit 2 --snr 9 {channel} --json a.json".split())
    result = Result.load("a.json")
    assert result.true_ratio == (384 + 8) / 3072
    assert result.channel.keys() == {"matrices", "pilots", "scaled_by"}
    assert "channels from mine.npy, scaled by " in capsys.readouterr().out


def test_a_photo_meets_the_same_channel_in_send_and_evaluate(pixels, capsys):
    model, channel = stjscc.load(), Channel(rician_k_db=0, pilots=4)
    delivery = stjscc.send(pixels[0], MULTIPLEXING, 13, channel=channel, model=model)
    assert delivery.psnr_db == pytest.approx(psnr(model, channel, pixels[:1]), abs=0.01)
    assert delivery.true_ratio == (384 + 4) / 3072
    Image.fromarray(pixels[0].permute(1, 2, 0).numpy()).save("a.png")
    main(["send", "a.png", "--out", "b.png", "--awgn", "--snr", "0"])
    assert "1.00 bits" in capsys.readouterr().out


def test_pilots_as_a_share_grow_with_the_picture(pixels):
    channel, model = Channel(pilots=" 2.0 %"), stjscc.load("shipped:compact")
    photo = torch.cat(list(pixels[:40]), 2)
    assert (channel, Channel(pilots="8")) == (Channel(pilots="2%"), Channel(pilots=8))
    few, share, known = (
        stjscc.evaluate(model, Setting(), photo[None], 13, channel=each, draws=4, structural=False)
        for each in (Channel(pilots=4), channel, Channel())
    )
    assert share.true_ratio == pytest.approx(1.02 / 8, rel=1e-4)
    assert few.curve[13] + 1 < known.curve[13] < share.curve[13] + 0.2
    assert Channel(pilots="0.1%").receiver.overhead(Setting(), 384) == 2


def test_the_separation_bound_follows_the_fading(cifar):
    def outage(channel):
        link = Setting("multiplexing", nt=1, nr=1)
        return (
            stjscc.separation_bound(link, cifar, 6, limit=2, channel=channel).points[0].outage_rate
        )

    assert outage(Channel(awgn=True)) == 0
    assert outage(Channel(rician_k_db=8)) < outage(Channel()) - 0.05


def test_training_meets_the_channel_and_resumes_with_no_other(measured, cifar):
    common = f"train --data {cifar} --width 32 --batch-size 4 --steps 2"
    main(f"{common} --out a --channels mine.npy --pilots 2".split())
    main(f"{common} --out b --channels mine.npy".split())
    main(["train", "--resume", "--out", "a", "--steps", "3"])
    losses = [
        json.loads(Path(n, "metrics.jsonl").read_text().splitlines()[1])["loss"] for n in "ab"
    ]
    assert losses[0] != losses[1]
    assert Result.load(next(Path("a").glob("validation-*"))).channel["pilots"] == 2
    with pytest.raises(ValueError, match="cannot resume with another channel"):
        stjscc.train(out="a", resume=True, steps=4, channel=Channel())
    np.save("mine.npy", measured[1:])
    with pytest.raises(ValueError, match=r"mine\.npy is not the data"):
        stjscc.train(out="a", resume=True, steps=4)
    assert torch.load("a/state.pt")["log"]["step"] == 3
