import csv
import json
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from stjscc import Result, Setting
from stjscc.training.cli import main
from stjscc.training.data.splits import Images
from stjscc.training.loop import train as train_module
from stjscc.training.loop.config import Config
from stjscc.training.reproduce.findings import check_findings, why_not_comparable
from stjscc.training.reproduce.measure import find_models
from stjscc.training.reproduce.published import learned_curves


def test_the_papers_findings_hold_on_its_own_60_points():
    curves = learned_curves()
    assert [len(curve) for curve in curves.values()] == [5] * 12
    findings = check_findings(curves)
    assert [finding.holds for finding in findings] == [True] * 5
    assert "crossing at 16.0 dB" in findings[1].evidence


@pytest.mark.parametrize(
    ("shift", "expected"),
    [(2, [False, False, True, True, False]), (-2, [True, False, False, False, True])],
)
def test_findings_follow_the_curves(shift, expected):
    curves = {
        setting: {snr: db + shift * (setting.scheme == "multiplexing") for snr, db in curve.items()}
        for setting, curve in learned_curves().items()
    }
    assert [finding.holds for finding in check_findings(curves)] == expected
    del curves[Setting(nr=4)]
    assert check_findings(curves)[2].holds is None


def test_other_images_than_cifars_cannot_judge_the_findings(pixels):
    images = Images("look-alike", "test", pixels.repeat(9, 1, 1, 1))
    assert why_not_comparable(images) == "these are not CIFAR-10's test images"


def test_one_compact_model_for_all_settings_gives_every_file(cifar, capsys, monkeypatch):
    monkeypatch.setattr(train_module, "write_report", lambda trainer, keep: [])
    monkeypatch.setattr(Config, "stage", lambda *_: 0)  # validate at the end only
    main(f"reproduce --data {cifar} --out f --train --steps 1 --width 32 --limit 2".split())

    assert [run.name for run in Path("f/runs").iterdir()] == ["shared"]
    printed = capsys.readouterr().out
    assert "Above at 0 of 60 points" in printed
    assert f"Weights: {Path('f/runs')}" in printed
    assert "say nothing of the paper's findings: that takes 2,000" in printed
    assert "hold" not in printed
    rows = list(csv.DictReader(Path("f/margins.csv").read_text().splitlines()))
    row = next(r for r in rows if (r["scheme"], r["nr"], r["snr_db"]) == ("alamouti", "2", "13.0"))
    ours = Result.load("f/results/learned-alamouti-2x2-1_8.json").curve[13]
    assert (len(rows), float(row["margin_db"])) == (60, pytest.approx(ours - 33.44))
    assert len(list(Path("f/results").glob("linear-*"))) == 12
    if find_spec("av"):
        digital = [Result.load(file) for file in Path("f/results").glob("digital-*")]
        assert [len(result.details["modulation_and_rate"]) for result in digital] == [5] * 5
    findings = json.loads(Path("f/findings.json").read_text())["findings"]
    assert [finding["holds"] for finding in findings] == [None] * 5
    assert Path("f/figure-3.png").read_bytes().startswith(b"\x89PNG")
    assert Path("f/figure-4.pdf").read_bytes().startswith(b"%PDF")


def test_training_picks_up_where_it_stopped(pixels, monkeypatch, capsys):
    monkeypatch.setattr(train_module, "write_report", lambda trainer, keep: [])
    np.save("few.npy", pixels[:4].numpy())
    command = ["reproduce", "--data", "few.npy", "--out", "f", "--no-baselines"]
    training = ["--train", "--model", "paper", "--width", "4", "--steps", "1"]
    main([*command, *training, "--job", "7"])
    (first,) = Path("f/runs").glob("*/state.pt")
    written = first.stat().st_mtime_ns
    main([*command, *training])
    assert first.stat().st_mtime_ns == written
    assert "of 60 points" in capsys.readouterr().out
    for setting, model in find_models(Path("f/runs")).items():
        assert model.trained_for == {setting: (9, 17) if setting.nt == 2 else (2, 10)}
