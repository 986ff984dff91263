import csv
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import OwnModel
from scipy.ndimage import gaussian_filter
from skimage import data, metrics

import stjscc
from stjscc import Result, Setting, fast
from stjscc.training.evaluation.metrics import psnr, score
from stjscc.training.evaluation.tally import summarize

SETTING = Setting()


def noisy_pair(side):
    a = torch.tensor(data.astronaut()[:side, 100 : 109 + side]).permute(2, 0, 1)[None]
    return a, (0.9 * a + 12 * torch.randn(a.shape)).clamp(0, 255).to(torch.uint8)


@pytest.mark.parametrize("side", [11, 32, 200])
def test_psnr_and_ssim_are_scikit_images(side):
    a, b = noisy_pair(side)
    scores, arrays = score(a, b), (a[0].numpy(), b[0].numpy())
    ssim = metrics.structural_similarity(
        *arrays, channel_axis=0, gaussian_weights=True, use_sample_covariance=False
    )
    assert psnr(scores["mse"]).item() == pytest.approx(metrics.peak_signal_noise_ratio(*arrays))
    assert scores["ssim"].item() == pytest.approx(ssim, abs=1e-5)
    assert ("ms_ssim" in scores) == (side == 200)


def test_ms_ssim_follows_its_definition():
    def blur(x):
        return gaussian_filter(x, (0, 1.5, 1.5), radius=(0, 5, 5))[:, 5:-5, 5:-5]

    a, b = (image[..., :192] for image in noisy_pair(192))
    x, y, expected = a[0].double().numpy(), b[0].double().numpy(), 1
    for scale, weight in enumerate([0.0448, 0.2856, 0.3001, 0.2363, 0.1333]):
        mx, my = blur(x), blur(y)
        term = (2 * (blur(x * y) - mx * my) + 58.5225) / (
            blur(x**2 + y**2) - mx**2 - my**2 + 58.5225
        )
        if scale == 4:
            term *= (2 * mx * my + 6.5025) / (mx**2 + my**2 + 6.5025)
        expected *= term.mean((1, 2)) ** weight
        x, y = (v.reshape(3, -1, 2, v.shape[2] // 2, 2).mean((2, 4)) for v in (x, y))
    assert score(a, b)["ms_ssim"].item() == pytest.approx(expected.mean(), abs=1e-5)


@pytest.mark.parametrize("side", [161, 202, 301])
def test_ms_ssim_is_pytorch_msssims_at_odd_sizes(side):
    theirs = pytest.importorskip("pytorch_msssim").ms_ssim
    a, b = noisy_pair(side)
    expected = theirs(a.float(), b.float()).item()
    assert score(a, b)["ms_ssim"].item() == pytest.approx(expected, abs=1e-5)
    assert "ms_ssim" not in score(a[..., :160], b[..., :160])


def test_ms_ssim_in_db_has_the_error_of_its_mean():
    values = torch.tensor([[0.9899], [0.9901]], dtype=torch.float64)
    point = summarize(5.0, {"mse": values, "ms_ssim": values})
    assert point.scores["ms_ssim"] == pytest.approx((0.99, 1e-4))
    assert point.scores["ms_ssim_db"] == pytest.approx((20, 10 * np.log10(1.01)), rel=0.01)


def test_ssim_is_the_same_in_bands(monkeypatch):
    pair = noisy_pair(201)
    whole = score(*pair)
    monkeypatch.setattr("stjscc.training.evaluation.metrics._COMPARED", 1)
    monkeypatch.setattr("stjscc.training.evaluation.metrics._BAND", 50)
    torch.testing.assert_close(score(*pair), whole, atol=1e-6, rtol=0)


def test_the_averages_are_what_they_are_called():
    point = summarize(5.0, {"mse": torch.tensor([[1e-2, 1e-2], [1e-4, 1e-4]], dtype=torch.float64)})
    assert (point.psnr_db, point.psnr_stderr, point.psnr_p5_db) == pytest.approx((30, 10, 20))
    assert point.psnr_of_mean_mse_db == pytest.approx(-10 * np.log10(0.00505))


class Grey(OwnModel):
    """Answers with mid-grey, and keeps what reached it."""

    def __init__(self, setting):
        super().__init__(setting)
        self.seen = []

    def transmit(self, images, setting, snr_db):
        self.S = super().transmit(images, setting, snr_db)
        return self.S

    def receive(self, Y, H, setting, snr_db, size):
        noise = Y - fast.apply_channel(self.S, H, snr_db, 0 * Y)
        self.seen.append((H, noise, snr_db, self.training))
        return torch.full((len(Y), 3, *size), 128 / 255)


def test_an_exact_copy_of_one_image_gives_valid_json():
    flat = torch.full((1, 3, 32, 32), 128, dtype=torch.uint8)
    stjscc.evaluate(Grey(SETTING), SETTING, flat, 10).save("r.json")
    stored = json.loads(Path("r.json").read_text(), parse_constant=pytest.fail)
    assert (stored["points"][0]["psnr_db"], stored["points"][0]["psnr_stderr"]) == (100, None)
    assert stored["split"] == "all"


def test_schemes_and_snrs_meet_the_same_channels_and_unit_noise(pixels):
    seen = []
    for setting in (SETTING, Setting("multiplexing")):
        model = Grey(setting).train()
        stjscc.evaluate(model, setting, pixels[:50], [0, 20], draws=2, batch_size=50)
        seen += model.seen
        assert model.training
    for H, noise, _, training in seen[::2]:
        assert torch.equal(H, seen[0][0])
        torch.testing.assert_close(noise, seen[0][1])
        assert not training
    assert len(torch.cat([seen[0][0], seen[1][0]]).real.unique()) == 2 * 50 * 4
    assert seen[0][1].abs().square().mean().item() == pytest.approx(1, abs=0.03)


def test_an_assumed_snr_changes_what_the_model_is_told_and_not_the_channel(pixels):
    honest, misled = Grey(SETTING), Grey(SETTING)
    stjscc.evaluate(honest, SETTING, pixels[:4], 3)
    result = stjscc.evaluate(misled, SETTING, pixels[:4], 3, assumed_snr_db=23)
    assert misled.seen[0][2].tolist() == [23] * 4
    torch.testing.assert_close(misled.seen[0][0] * 10, honest.seen[0][0])
    assert result.details == {"assumed_snr_db": 23}


def test_scores_depend_on_the_seed_and_not_on_batch_or_limit(run, cifar):
    def scores(**options):
        point = stjscc.evaluate(run.model, SETTING, cifar, 9, **options).points[0]
        return point.per_image["psnr_db"]

    np.testing.assert_allclose(scores(batch_size=7), scores(), atol=1e-3)
    np.testing.assert_allclose(scores(limit=5, draws=3)[:, :1], scores()[:5], atol=1e-3)
    assert np.abs(scores(seed=1) - scores()).max() > 0.1


def test_results_mark_what_lies_outside_training(run, cifar):
    def marks(setting):
        result = stjscc.evaluate(run.model, setting, cifar, [8, 9, 17, 18], limit=2)
        return [point.extrapolated for point in result.points]

    assert marks(SETTING) == [True, False, False, True]
    assert marks(Setting(nr=4)) == [True] * 4


@pytest.mark.parametrize(
    ("cheat", "message"),
    [
        (lambda S: 1.1 * S, "1.21 times the allowed power"),
        (lambda S: S.repeat(1, 1, 2), "most 384"),
    ],
)
def test_a_model_is_held_to_its_power_and_bandwidth(cheat, message, pixels):
    class Cheat(OwnModel):
        def transmit(self, *arguments):
            return cheat(super().transmit(*arguments))

    with pytest.raises(ValueError, match=message):
        stjscc.evaluate(Cheat(SETTING), SETTING, pixels[:2], 10)


def test_files_hold_the_whole_result(run):
    result = run.validation[0]
    result.save("new/r.json")
    result.save_csv("r.csv")
    assert Result.load("new/r.json") == result
    rows = csv.DictReader(Path("r.csv").read_text().splitlines())
    assert {float(row["snr_db"]): float(row["psnr_db"]) for row in rows} == result.curve


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_result_typed_by_hand(encoding):
    Path("mine.json").write_text('{"points": [{"snr_db": 1, "psnr_db": 20.5}]}\r\n', encoding)
    result = Result.load("mine.json")
    assert (result.curve, result.label) == ({1: 20.5}, "mine")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("snr,psnr", "not valid JSON"),
        ("[]", "JSON object"),
        ("{}", "missing required field `points`"),
        ('{"points": [{"snr_db": 1, "psnr_db": 2}, {"snr_db": 1, "psnr_db": 3}]}', "one SNR"),
        ('{"points": [], "details": 3}', "Expected `object`"),
        ("[" * 100_000, "not valid JSON"),
        ('{"points": []}', "no points"),
        ('{"points": [{"snr_db": 1}]}', "missing required field `psnr_db`"),
        ('{"points": [{"snr_db": 1, "psnr_db": "20,5"}]}', "Expected `float`.*psnr_db"),
        ('{"points": [{"snr_db": 1, "psnr_db": NaN}]}', "psnr_db must be a finite number"),
    ],
    ids=lambda text: text[:40],
)
def test_a_wrong_result_file_is_named(text, message):
    Path("mine.json").write_text(text)
    with pytest.raises(ValueError, match=rf"mine\.json .*{message}"):
        Result.load("mine.json")
