import pytest
import torch
from helpers import PAPER_SCHEMES, SCRAMBLED, OwnModel, randomized
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

import stjscc
from stjscc import CompactModel, PaperModel, Setting, fast
from stjscc.training import hardware
from stjscc.training.link.model import repeated_layers
from stjscc.training.models import patches, weights
from stjscc.training.models.compact_1.model import FirstCompactModel
from stjscc.training.reproduce.published import learned_curves

each_model = pytest.mark.parametrize("kind", [CompactModel, PaperModel])
MULTIPLEXING = Setting("multiplexing")


def narrow(kind, settings):
    return randomized(kind(settings, width=8 if kind is PaperModel else 32))


def through(model, setting, images, snr_db=10.0):
    generator = torch.Generator().manual_seed(0)
    S = model.transmit(images, setting, snr_db)
    H = fast.draw_channel(setting.nr, setting.nt, generator, batch=[len(S)]).to(S)
    noise = fast.draw_noise((len(S), setting.nr, S.shape[2]), generator).to(S)
    Y = fast.apply_channel(S, H, snr_db, noise)
    return S, model.receive(Y, H, setting, snr_db, size=images.shape[2:])


def gradients(model, setting, images, dtype=torch.float32):
    with torch.autocast(images.device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
        received = through(model.train(), setting, images)[1]
    loss = (received - images).square().mean()
    return received, torch.autograd.grad(loss, list(on_the_images_way(model).values()))


def on_the_images_way(model):
    return {name: p for name, p in model.named_parameters() if ".forecast." not in name}


def relative_error(got, expected):
    got, expected = (
        torch.cat([t.flatten() for t in tensors]).detach() for tensors in (got, expected)
    )
    return float((got - expected).norm() / expected.norm())


def test_the_papers_model_has_the_authors_size():
    """They have 15.94 M parameters, with one CA more than Fig. 2, and 4.28 GFLOP."""
    with torch.device("meta"):
        model = PaperModel(Setting())
    one_ca = 258 * 256 + 256 * 256 + 2 * 256
    assert sum(p.numel() for p in model.parameters()) + one_ca == pytest.approx(15.94e6, abs=1e4)
    with FlopCounterMode(display=False) as counter:
        through(model, Setting(), torch.empty(1, 3, 32, 32, device="meta"))
    assert counter.get_total_flops() == pytest.approx(4.28e9, abs=1e7)


@each_model
@pytest.mark.parametrize(
    "setting",
    [*learned_curves(), Setting(SCRAMBLED), Setting("golden"), Setting("learned", rate="5/4")],
    ids=str,
)
def test_every_weight_gets_a_gradient_in_every_setting(kind, setting, device):
    model = narrow(kind, setting).to(device)
    size = (1, 3, 64, 64) if kind is CompactModel else (2, 3, 32, 32)  # it has weights for photos
    _, grads = gradients(model, setting, torch.rand(size, device=device))
    assert all(gradient.isfinite().all() for gradient in grads)
    names = on_the_images_way(model)
    idle = [name for name, gradient in zip(names, grads, strict=True) if not gradient.any()]
    has_nothing_to_fold = kind is CompactModel and setting.values_per_patch >= 48
    assert idle == ["networks.0.folding.gate.weight"] * has_nothing_to_fold


@each_model
@pytest.mark.parametrize(("scheme", "nt"), [*PAPER_SCHEMES, ("multiplexing", 3)])
@pytest.mark.parametrize("size", [(1, 1), (33, 31), (70, 45)])
def test_any_size_goes_at_full_power_and_comes_back(kind, scheme, nt, size):
    setting = Setting(scheme, nt)
    images = torch.rand(2, 3, *size) * torch.tensor([1.0, 0]).view(2, 1, 1, 1)  # one is black
    with torch.no_grad():
        S, received = through(narrow(kind, setting), setting, images)
    assert S.shape == (2, nt, setting.channel_uses(size))
    assert_close(S.abs().square().mean((1, 2)), torch.ones(2))
    assert received.shape == images.shape
    assert 0 <= received.min() <= received.max() <= 1


def test_a_photo_keeps_its_size_and_pays_for_its_padding():
    settings = [Setting(scheme, nt) for scheme, nt in PAPER_SCHEMES]
    model, photo = narrow(CompactModel, settings), torch.rand(1, 3, 640, 950)
    for setting in settings:
        result = stjscc.evaluate(model, setting, photo, 10, structural=False)
        assert result.true_ratio == pytest.approx(952 / 950 / 8)


@pytest.mark.parametrize("kind", [CompactModel, FirstCompactModel, PaperModel])
@pytest.mark.parametrize("setting", [Setting(), MULTIPLEXING], ids=str)
def test_equal_matrices_for_each_block_give_the_flat_result(kind, setting):
    model, images = narrow(kind, setting), torch.rand(2, 3, 20, 36)
    S, H = model.transmit(images, setting, 10), fast.draw_channel(2, 2, batch=[2])
    Y = fast.apply_channel(S, H, 10, fast.draw_noise(S.shape))
    flat, wide = (
        model.receive(Y, each, setting, 10, size=(20, 36))
        for each in (H, H[:, None].repeat(1, 7, 1, 1))
    )
    assert_close(wide, flat, atol=1e-4, rtol=0)


@each_model
def test_an_image_is_sent_the_same_alone_and_among_others(kind):
    model, images, snrs = (
        narrow(kind, Setting()),
        torch.rand(3, 3, 32, 32),
        torch.tensor([3.0, 9, 20]),
    )
    together = model.transmit(images, Setting(), snrs)
    assert_close(model.transmit(images[1:2], Setting(), 9), together[1:2])
    assert not torch.allclose(model.transmit(images[1:2], Setting(), 20), together[1:2])


def test_attention_stays_within_its_window():
    block = narrow(CompactModel, Setting()).networks[0].encoder.blocks[1]
    tokens, condition = torch.randn(2, 16, 19, 32), torch.randn(2, 64)
    assert_close(block(tokens, condition)[:, 8:, 8:16], block(tokens[:, 8:, 8:16], condition))


@pytest.mark.parametrize("depth", [1, 4, 5])
@pytest.mark.parametrize(
    "setting", [Setting(), MULTIPLEXING, Setting("multiplexing", ratio="5/96")], ids=str
)
def test_tiles_leave_no_seams(setting, depth, monkeypatch):
    model = randomized(CompactModel(setting, 32, depth, depth)).double()
    images = torch.rand(2, 3, 171, 210, dtype=torch.float64)
    with torch.no_grad():
        monkeypatch.setattr(patches, "_CACHED", 10**6)
        whole = through(model, setting, images)
        monkeypatch.setattr(patches, "_CACHED", 1)
        monkeypatch.setattr(patches, "_TILE", 24)
        assert_close(through(model, setting, images), whole, rtol=0, atol=1e-10)


def test_the_patch_transform_is_undone_and_starts_with_brightness():
    transform, pixels = patches.PatchTransform(), torch.rand(2, 1, 1, 3, 4, 4)
    coefficients = transform.analyse(pixels)
    assert_close(transform.synthesise(coefficients), pixels)
    assert transform.analyse(torch.ones_like(pixels))[..., 1:].abs().max() < 1e-5


@each_model
@pytest.mark.parametrize("setting", [Setting(), MULTIPLEXING], ids=str)
def test_bfloat16_step_matches_float32(kind, setting, device):
    model, images = narrow(kind, setting).to(device), torch.rand(4, 3, 32, 32, device=device)
    received, grads = gradients(model, setting, images, torch.bfloat16)
    expected, expected_grads = gradients(model, setting, images)
    assert 0 < relative_error([received], [expected]) < 0.03
    assert relative_error(grads, expected_grads) < 0.1


def test_compiled_step_matches_eager_and_is_undone(device):
    model = randomized(CompactModel(MULTIPLEXING, 32, 2, 2)).to(device)
    images = torch.rand(4, 3, 32, 32, device=device)
    expected, expected_grads = gradients(model, MULTIPLEXING, images)
    with hardware.compiled(repeated_layers(model)):
        received, grads = gradients(model, MULTIPLEXING, images, torch.bfloat16)
    assert relative_error([received], [expected]) < 0.03
    assert relative_error(grads, expected_grads) < 0.1
    assert torch.equal(gradients(model, MULTIPLEXING, images)[0], expected)


@each_model
@pytest.mark.parametrize(
    "images",
    [
        torch.rand(2, 3, 32, 32) * 255,
        torch.rand(2, 3, 32, 32) * 2 - 1,
        torch.full((2, 3, 32, 32), torch.nan),
        torch.rand(2, 32, 32, 3),
        torch.rand(3, 32, 32),
        torch.ones(2, 3, 32, 32, dtype=torch.uint8),
    ],
)
def test_other_ranges_and_layouts_are_refused(kind, images):
    with pytest.raises(ValueError, match=r"\(B, 3, H, W\) with values in \[0, 1\]"):
        narrow(kind, Setting()).transmit(images, Setting(), 10)


@each_model
def test_weights_serve_their_problem_alone(kind):
    model, images = narrow(kind, Setting()), torch.rand(1, 3, 32, 32)
    same_latent = Setting("ostbc-1/2", nr=1, ratio="1/4")
    assert through(model, same_latent, images)[0].shape == (1, 3, 768)
    for other in (Setting(ratio="1/4"), Setting("multiplexing", ratio="1/16")):
        with pytest.raises(ValueError, match=f"do not cover {other}. They cover: alamouti 2×2"):
            model.transmit(images, other, 10)
    S, H = model.transmit(images, Setting(), 10), fast.draw_channel(2, 2, batch=[1])
    with pytest.raises(ValueError, match=r"need Y of shape \(B, 2, 1536\)"):
        model.receive(S, H, Setting(), 10, size=(64, 64))


@each_model
@pytest.mark.parametrize("nr", [1, 8])
@pytest.mark.parametrize("snr_db", [-50, 100])
def test_other_antennas_and_snrs_run(kind, nr, snr_db):
    setting, images = Setting("multiplexing", nr=nr), torch.rand(2, 3, 32, 32)
    assert through(narrow(kind, MULTIPLEXING), setting, images, snr_db)[1].isfinite().all()


@each_model
def test_saved_weights_give_the_same_images(kind, tmp_path):
    setting, images = Setting(SCRAMBLED), torch.rand(2, 3, 32, 32)
    model = narrow(kind, setting)
    model.model_card.trained_for = {setting: (1.0, 5.0)}
    weights.save(model, tmp_path / "w.safetensors")
    state = torch.get_rng_state()
    loaded = stjscc.load(tmp_path / "w.safetensors")
    assert torch.equal(state, torch.get_rng_state())
    assert loaded.trained_for == model.trained_for
    assert torch.equal(through(loaded, setting, images)[1], through(model, setting, images)[1])


def test_loading_says_what_is_wrong(tmp_path):
    weights.save(OwnModel(Setting()), tmp_path / "own.safetensors")
    (tmp_path / "cut.safetensors").write_bytes((tmp_path / "own.safetensors").read_bytes()[:-9])
    with pytest.raises(ValueError, match="your own, OwnModel"):
        stjscc.load(tmp_path / "own.safetensors")
    with pytest.raises(ValueError, match=r"cut\.safetensors is damaged"):
        stjscc.load(tmp_path / "cut.safetensors")
    with pytest.raises(FileNotFoundError, match="no weights at"):
        stjscc.load(tmp_path)
