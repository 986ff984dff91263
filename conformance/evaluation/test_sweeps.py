"""Several ratios in one result, and the files that hold them."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import pytest
from torch import nn

import stjscc
from stjscc import Result, Setting, fast
from stjscc.training.cli import main

STORED = Path(__file__).parents[1] / "stored"
RATIOS = ["1/24", "1/10"]


class Uncoded(nn.Module):
    """Sends as many of the pixel values as fit."""

    def transmit(self, images, setting, snr_db):
        values = images.flatten(1)[:, : 2 * setting.latent_length(images.shape[2:])]
        return fast.encode(setting.code, fast.normalize_power(fast.to_symbols(values)))

    def receive(self, Y, H, setting, snr_db, size):
        values = fast.to_reals(fast.equalize(setting.code, Y, H, snr_db)[0])
        return nn.functional.pad(values, (0, 3072 - values.shape[1])).view(-1, 3, *size)


def test_a_sweep_has_the_points_of_its_ratios_measured_alone(pixels):
    def measure(setting, **options):
        return stjscc.evaluate(Uncoded(), setting, pixels[:3], [3, 9], draws=2, **options)

    swept = measure(Setting(), ratios=[*RATIOS, 0.1])
    assert swept.points == [p for ratio in RATIOS for p in measure(Setting(ratio=ratio)).points]
    assert [(p.ratio, p.true_ratio) for p in swept.points[1:3]] == [
        (1 / 24, 1 / 24),
        (0.1, 306 / 3072),
    ]
    assert (swept.true_ratio, swept.label) == (None, "Uncoded, alamouti 2×2")
    assert swept.at(ratios=[0.1], snr_db=[9]).curve == {9: swept.points[3].psnr_db}
    assert swept.at(ratios=["1/10"]).setting == Setting(ratio=0.1)
    with pytest.raises(ValueError, match="no point at that SNR"):
        swept.at(snr_db=[4])
    with pytest.raises(ValueError, match="several ratios"):
        _ = swept.curve
    with pytest.raises(ValueError, match="at least one ratio"):
        measure(Setting(), ratios=[])


def test_the_commands_sweep_and_both_files_keep_it(cifar, capsys):
    shared = f"--data {cifar} --limit 2 --ratio 1/24 1/8 --snr 9 13 --json a.json --csv a.csv"
    for command in ("evaluate --weights shipped:photo", "baseline --codec jpeg --draws 2"):
        main(f"{command} {shared}".split())
        stored = json.loads(Path("a.json").read_text())["points"]
        assert [(p["ratio"], p["snr_db"]) for p in stored] == [
            (ratio, snr) for ratio in (1 / 24, 1 / 8) for snr in (9, 13)
        ]
        assert Result.load("a.csv").points == Result.load("a.json").points
        assert capsys.readouterr().out.count("1/24") == 2


def test_a_result_of_format_1_gives_every_point_its_ratio():
    old = Result.load(STORED / "format-1/run/validation-alamouti-2x2-1_8.json")
    assert {(point.ratio, point.true_ratio) for point in old.points} == {(1 / 8, 1 / 8)}


@pytest.mark.parametrize("separator", ",;\t")
def test_a_table_typed_by_hand_may_have_fractions_further_scores_and_notes(separator):
    lines = ["Ratio,SNR_dB,psnr_db,ms_ssim,fid,note,=1+1", "1/12,10,30,0.99,4.5,ours,2"]
    Path("mine.csv").write_text("\n".join([*lines, "0.25,10,33,,,,"]).replace(",", separator))
    result = Result.load("mine.csv")
    first, second = result.points
    assert (first.ratio, first.metrics, second.metrics) == (1 / 12, {"fid": 4.5}, {})
    assert first.ms_ssim_db == pytest.approx(20)
    replace(result, points=[second, first]).save_csv("again.csv")
    assert next(csv.reader(Path("again.csv").read_text().splitlines()))[-1] == "fid"


@pytest.mark.parametrize(
    ("ratio", "message"),
    [("1/0", "Expected `float.*ratio"), ("Jan-08", "Expected `float.*ratio"), ("-1", "above 0")],
)
def test_a_wrong_ratio_is_named(ratio, message):
    Path("mine.csv").write_text(f"ratio,snr_db,psnr_db\n{ratio},10,30")
    with pytest.raises(ValueError, match=rf"mine\.csv .*{message}"):
        Result.load("mine.csv")
