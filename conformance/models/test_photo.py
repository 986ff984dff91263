"""The photo model as a link: what travels, what both ends must agree on, and what a fade costs."""

import hashlib
import os
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import skimage.data
import torch
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

import stjscc
from stjscc import Channel, PhotoModel, Setting, fast
from stjscc.training.evaluation.metrics import psnr
from stjscc.training.models.photo import entropy, tiled
from stjscc.training.models.photo.hyperprior import SIDE
from stjscc.training.models.photo.transform import LappedTransform
from stjscc.training.models.weights import SHIPPED

AWGN = Channel(awgn=True)
PHOTO = torch.tensor(skimage.data.coffee()[100:260, 200:392]).permute(2, 0, 1)[None] / 255
SIZE = tuple(PHOTO.shape[2:])


@pytest.fixture(scope="module")
def model():
    return stjscc.load("shipped:photo")


def quality(received, sent=PHOTO):
    return float(psnr((received - sent).square().mean()))


def curve(model, setting, snrs, images=PHOTO, **options):
    result = stjscc.evaluate(model, setting, images, snrs, structural=False, **options)
    return list(result.curve.values())


def hear(S, snr_db, H=None):
    H = torch.eye(S.shape[1], dtype=S.dtype)[None] if H is None else H
    return fast.apply_channel(S, H, snr_db, fast.draw_noise((1, H.shape[-2], S.shape[2]))), H


def test_the_transform_is_orthogonal_and_a_flat_block_is_its_means():
    transform, planes = LappedTransform(), torch.randn(2, 3, 32, 48)
    transform.angles.data.normal_(0, 0.3)
    basis = transform()
    assert_close(basis.synthesise(basis.analyse(planes)), planes, atol=1e-4, rtol=0)
    assert_close(basis.analyse(planes).norm(), planes.norm())
    assert (basis.analyse(torch.ones_like(planes)).abs() > 1e-3).sum() == 2 * 3 * 6


@pytest.mark.parametrize(
    "setting",
    [
        Setting(ratio="1/96"),
        Setting("multiplexing", 3, 2, "1/10"),
        Setting("ostbc-3/4", 4, 1, "1/2"),
        Setting("golden", ratio="1/7"),
        Setting("multiplexing", 8, 8, streams=5),
    ],
    ids=str,
)
@pytest.mark.parametrize("size", [(1, 40), (33, 131)])
def test_any_size_and_setting_stays_within_its_uses_and_power(model, setting, size, device):
    image = PHOTO[..., : size[0], : size[1]].to(device)
    model = model if device == "cpu" else stjscc.load("shipped:photo").to(device)
    if setting.uses_granted(size) < 2:
        with pytest.raises(ValueError, match="less than one block"):
            model.transmit(image, setting, 20)
        return
    S = model.transmit(image, setting, 20)
    assert S.shape == (1, setting.nt, setting.uses_granted(size))
    assert S.abs().square().mean() <= 1.0001
    Y, H = hear(S.cpu(), 20, fast.draw_channel(setting.nr, setting.nt, batch=[1]))
    received = model.receive(Y.to(device), H.to(device), setting, 20, size)
    assert quality(received, image) > quality(torch.full_like(image, 0.5), image)


def test_one_small_file_and_little_arithmetic(model):
    assert SHIPPED["shipped:photo"].stat().st_size <= 10e6
    with FlopCounterMode(display=False) as counter:
        stjscc.send(PHOTO[0], Setting(), model=model)
    assert 30e3 < counter.get_total_flops() / 2 / PHOTO[0, 0].numel() <= 50e3


def test_quality_rises_with_the_snr_and_the_ratio(model):
    by_snr = curve(model, Setting("multiplexing", 1, 1), [-5, 2, 10, 20, 30], channel=AWGN)
    by_ratio = [
        curve(model, Setting("multiplexing", 1, 1, ratio), 10, channel=AWGN)[0]
        for ratio in ("1/96", "1/24", "1/8", "1/2")
    ]
    assert all(b > a + 1 for scores in (by_snr[:-1], by_ratio) for a, b in pairwise(scores))
    assert by_snr[-1] > by_snr[-2]  # there it levels off, as the manual says


def test_it_beats_the_compact_model_on_a_photo_and_gets_those_by_default(model):
    ours, theirs, default = (
        stjscc.evaluate(each, Setting(), PHOTO, 13, draws=2)
        for each in (model, stjscc.load("shipped:compact"), stjscc.load())
    )
    assert default.curve == ours.curve
    assert (default.method, theirs.method) == ("photo", "compact-1")
    assert ours.curve[13] > theirs.curve[13] + 1
    assert stjscc.evaluate(stjscc.load(), Setting(), PHOTO[..., :32, :32], 13).method == "compact-1"


def test_a_fade_costs_quality_and_a_lost_digital_part_leaves_a_coarse_picture(model):
    S, scores = model.transmit(PHOTO, Setting(), 13), []
    for loss_db in (0, 7, 13):
        Y, H = hear(S, 13, 2**0.5 * 10 ** (-loss_db / 20) * torch.eye(2, dtype=S.dtype)[None])
        received, lost = model.receive_with_losses(Y, H, Setting(), 13, SIZE)
        scores.append(quality(received))
        assert not lost
    assert scores[0] > scores[1] > scores[2] > 25
    Y, H = hear(S, 13)
    Y[..., : Y.shape[2] // 2] = 0
    received, lost = model.receive_with_losses(Y, H, Setting(), 13, SIZE)
    assert lost
    assert quality(received) > quality(PHOTO.mean((2, 3), keepdim=True)) + 4


def test_flat_colours_and_a_chart_arrive_well(model):
    canvas = FigureCanvasAgg(Figure(figsize=(2.56, 2.56), dpi=100))
    axes = canvas.figure.subplots()
    axes.bar(["one", "two", "three"], [2, 1, 3], color="magenta")
    axes.plot([1, 3, 2], "r")
    canvas.draw()
    chart = torch.tensor(np.asarray(canvas.buffer_rgba())).permute(2, 0, 1)[None, :3]
    colours = torch.tensor([[255, 0, 255], [0, 0, 0], [255, 255, 255], [3, 200, 90]]).byte()
    flat = colours.view(4, 3, 1, 1).expand(-1, -1, 128, 128)
    for images, least in (flat, 40), (chart, 35):
        result = stjscc.evaluate(model, Setting(), images, 13, structural=False)
        assert result.points[0].per_image["psnr_db"].min() > least


def test_there_is_no_grid_and_no_colour_cast(model):
    error = stjscc.send(PHOTO[0], Setting(), 5, model=model).pixels - 255 * PHOTO[0]
    assert error.mean((1, 2)).abs().max() < 0.5
    steps = error.diff(dim=2).square().mean((0, 1))
    assert steps[15::16].mean() < 1.3 * steps.mean()


@pytest.mark.parametrize("setting", [Setting(), Setting("multiplexing")], ids=str)
def test_each_block_may_have_its_own_channel(model, setting):
    Y, H = hear(model.transmit(PHOTO, setting, 13), 13, fast.draw_channel(2, 2, batch=[1]))
    flat, wide = (
        model.receive(Y, h, setting, 13, SIZE) for h in (H, H[:, None].repeat(1, 7, 1, 1))
    )
    assert quality(wide, flat) > 70
    assert curve(model, setting, 13, channel=Channel(fading="fast"))[0] > 35


def test_a_transmitter_that_knows_h_gains(model):
    link = Setting("auto", 4, 2)
    open_loop, precoded = (curve(model, link, 13, channel=Channel(csit=c)) for c in (False, True))
    assert precoded[0] > open_loop[0] + 1.5


def test_tiles_give_the_picture_of_one_piece(model, monkeypatch):
    Y, H = hear(model.transmit(PHOTO, Setting(), 13), 13)
    whole = model.receive(Y, H, Setting(), 13, SIZE)
    monkeypatch.setattr(tiled, "_TILE", 4)
    assert quality(model.receive(Y, H, Setting(), 13, SIZE), whole) > 55
    Y, H = hear(model.transmit(PHOTO, Setting(), 13), 13)
    assert quality(model.receive(Y, H, Setting(), 13, SIZE)) > quality(whole) - 0.1


def test_side_information_of_any_size_is_coded_without_loss(model):
    context, conditions = model.networks.context, torch.zeros(1, 1, 1, 3)
    side = (torch.randn(1, 3, 5, SIDE) * 2 ** torch.randint(12, (SIDE,))).round().clamp(-4095, 4095)
    indices, scales = torch.tensor([0, -4095, 7]), torch.tensor([-128, 0, 127])
    with torch.no_grad():
        decoder = entropy.Decoder(entropy.encode(context, side, conditions, indices, scales))
        assert torch.equal(decoder.side(context, (3, 5), conditions), side)
    assert decoder.indices(scales).tolist() == indices.tolist()


def test_the_coders_tables_are_the_same_everywhere():
    assert hashlib.sha256(entropy._SCALES.tobytes()).hexdigest()[:16] == "f8fe00cc19a5a036"


def test_another_process_with_other_threads_and_instructions_receives_it(model, device):
    sender = model if device == "cpu" else stjscc.load("shipped:photo").to(device)
    Y, H = hear(sender.transmit(PHOTO.to(device), Setting(), 13).cpu(), 13)
    torch.save([Y, H], "heard.pt")
    script = (
        "import stjscc, torch; torch.set_num_threads(3); model = stjscc.load('shipped:photo');"
        f"torch.save(model.receive(*torch.load('heard.pt'), stjscc.Setting(), 13, {SIZE}), 'a.pt')"
    )
    plain = {"ATEN_CPU_CAPABILITY": "default", "MKL_ENABLE_INSTRUCTIONS": "SSE4_2"}
    plain |= {"ONEDNN_MAX_CPU_ISA": "SSE41", "CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([sys.executable, "-c", script], env=os.environ | plain, check=True)
    here = sender.receive(Y.to(device), H.to(device), Setting(), 13, SIZE).cpu()
    assert quality(torch.load("a.pt"), here) > 60
    assert quality(here) > 35


def test_a_stored_transmission_is_received(model, device):
    """It holds both ends to the same integers on every machine and release of torch."""
    S = torch.from_numpy(np.load(Path(__file__).parents[1] / "stored/photo-model.npy"))
    model = model if device == "cpu" else stjscc.load("shipped:photo").to(device)
    Y, H = (each.to(device) for each in hear(S, 13))
    assert quality(model.receive(Y, H, Setting(ratio="1/24"), 13, SIZE).cpu()) > 30


@pytest.mark.usefixtures("no_pictures")
def test_training_lowers_the_objective_and_resumes_exactly(monkeypatch):
    monkeypatch.setattr("stjscc.training.data.splits._PHOTO_MODEL_SIDE", 48)
    monkeypatch.setattr("stjscc.training.data.splits._PHOTO_MODEL_CROPS", 24)
    monkeypatch.setattr("stjscc.training.data.splits._PHOTO_SIDE", 16)
    monkeypatch.setattr("stjscc.training.data.splits._PHOTO_MODEL_CHECKS", 1)
    photos = PHOTO[..., :128, :128].repeat(2, 1, 1, 1)
    options = {"data": photos, "steps": 20, "device": "cpu"}

    def fresh():
        torch.manual_seed(0)
        return PhotoModel(width=8, encoder_depth=1, decoder_depth=1)

    def stop(status):
        raise KeyboardInterrupt

    whole, parts = fresh(), fresh()
    drawn = whole.networks.draw(photos, torch.Generator().manual_seed(0))
    before = whole.networks(photos, *drawn)[0].sum()
    stjscc.train(whole, out="whole", **options)
    with pytest.raises(KeyboardInterrupt):
        stjscc.train(parts, out="parts", progress=stop, **options)
    stjscc.train(out="parts", resume=True, **options)
    states = (torch.load(f"{name}/state.pt")["parts"][0] for name in ("whole", "parts"))
    assert_close(*states, rtol=0, atol=0)
    assert whole.networks(photos, *drawn)[0].sum() < 0.8 * before
