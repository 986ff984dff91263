"""The schemes `learned` and `auto`, and runs joined into one file."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import stjscc
from stjscc import CompactModel, Result, Setting
from stjscc.training.cli import main

SMALL = {"batch_size": 4, "device": "cpu"}
ALAMOUTI, MULTIPLEXING, AUTO = map(Setting, ("alamouti", "multiplexing", "auto"))
LEARNED = Setting("learned", rate="3/2")


@pytest.fixture(scope="module")
def learned(cifar, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "learned"
    main(
        f"train --scheme Learned --rate 1.5 --data {cifar} --width 32 --steps 4 --out {out}".split()
    )
    return out


def test_a_learned_code_moves_is_stored_and_serves_other_antennas(learned, cifar):
    model = stjscc.load(learned)
    code = model.code_for(LEARNED)
    assert 1e-5 < abs(code.frozen().A - LEARNED.code.A).max() < 0.1
    assert model.code_for(replace(LEARNED, nr=4)) is code
    main(f"evaluate --weights {learned} --data {cifar} --limit 2 --json a.json".split())
    assert (Result.load("a.json").setting, Result.load("a.json").true_ratio) == (LEARNED, 1 / 8)
    with pytest.raises(ValueError, match="do not cover learned-2 2×2"):
        model.code_for(replace(LEARNED, rate=2))


def test_auto_takes_the_best_curve_for_the_nearest_antennas():
    model = CompactModel(ALAMOUTI, 32)
    model.model_card.validated = {
        ALAMOUTI: {0: 20, 10: 30},
        MULTIPLEXING: {0: 19, 10: 33},
        Setting("alamouti", nr=8): {0: 25, 10: 35},
        Setting("multiplexing", nr=8): {0: 26, 10: 34},
    }
    model.model_card.trained_for = dict.fromkeys(model.model_card.validated, (0, 10))

    def chosen(nr):
        return "".join(
            stjscc.choose(model, replace(AUTO, nr=nr), s).name[0] for s in (-9, 2, 3, 40)
        )

    assert (chosen(2), chosen(6)) == ("aamm", "mmma")
    assert chosen(1)[1:] == "aaa"  # one antenna cannot separate what two could
    assert stjscc.choose(model, Setting("auto", 3, 1, "1/4"), 5) == Setting(
        "ostbc-1/2", 3, 1, "1/4"
    )
    with pytest.raises(ValueError, match="no scheme for nt=2 at ratio 1/2"):
        stjscc.choose(model, Setting("auto", ratio="1/2"), 5)


def test_training_on_auto_keeps_what_it_takes_to_choose(cifar):
    run = stjscc.train(setting=AUTO, data=cifar, steps=4, width=32, out="a", **SMALL)
    model = stjscc.load("a")
    assert list(model.trained_for) == list(model.model_card.validated) == [ALAMOUTI, MULTIPLEXING]
    assert run.model.model_card.validated == model.model_card.validated
    auto, *fixed = (
        stjscc.evaluate(model, s, cifar, [-3, 13], split="validation")
        for s in (AUTO, *model.model_card.validated)
    )
    assert auto.curve == {snr: max(r.curve[snr] for r in fixed) for snr in (-3, 13)}
    main(["schemes", "--weights", "a", "--out", "map.png"])
    assert Path("map.png").exists()
    assert not stjscc.train(
        weights="a", setting=ALAMOUTI, data=cifar, steps=1, **SMALL
    ).model.model_card.validated


@pytest.mark.parametrize(("small", "tolerance"), [([], 0), (["--small"], 0.02)])
def test_joined_runs_serve_as_each_did(small, tolerance, run, learned, cifar):
    main([*f"join {run.folder} {learned} --data {cifar} --out both.safetensors".split(), *small])
    joined = stjscc.load("both.safetensors")
    assert list(joined.model_card.validated) == [ALAMOUTI, LEARNED]
    size = sum((folder / "weights.safetensors").stat().st_size for folder in (run.folder, learned))
    assert (Path("both.safetensors").stat().st_size < size / 2) == bool(small)
    for folder, setting in ((run.folder, ALAMOUTI), (learned, LEARNED)):
        a, b = (
            stjscc.evaluate(m, setting, cifar, 13).curve[13] for m in (joined, stjscc.load(folder))
        )
        assert abs(a - b) <= tolerance
    assert stjscc.send(torch.rand(3, 8, 8), model=joined).setting == ALAMOUTI


def test_fine_tuning_a_joined_model_trains_the_networks_that_it_uses(run, learned, cifar):
    stjscc.join([run.folder, learned], "both.safetensors", cifar, limit=2)
    before, wider = stjscc.load("both.safetensors"), replace(LEARNED, nr=4)
    stjscc.train(weights="both.safetensors", setting=wider, data=cifar, steps=2, out="a", **SMALL)
    after = stjscc.load("a")
    assert_close(after.networks[0].state_dict(), before.networks[0].state_dict(), rtol=0, atol=0)
    assert not torch.equal(*(m.networks[1].encoder.blocks[0].up.weight for m in (before, after)))
    assert_close(after.code_for(wider).columns, before.code_for(LEARNED).columns, rtol=0, atol=1e-3)
    stjscc.join(["a"], "lean.safetensors", cifar)
    assert len(stjscc.load("lean.safetensors").networks) == 1


def test_of_two_runs_for_a_setting_the_later_counts(run, cifar):
    fresh = stjscc.train(data=cifar, steps=1, width=32, out="a", **SMALL)
    stjscc.join(["a", run.folder], "ours.safetensors", cifar)
    stjscc.join([run.folder, "a"], "theirs.safetensors", cifar)
    assert_close(stjscc.load("ours.safetensors").state_dict(), run.model.state_dict())
    assert_close(stjscc.load("theirs.safetensors").state_dict(), fresh.model.state_dict())


def test_a_run_joined_to_the_shipped_model_leaves_it_the_other_links(cifar):
    wide = Setting(ratio="1/4")
    tuned = stjscc.train(weights="shipped", setting=wide, data=cifar, steps=1, out="a", **SMALL)
    stjscc.join(["shipped", "a"], "both.safetensors", cifar, limit=1)
    joined, shipped = stjscc.load("both.safetensors"), stjscc.load()
    for setting, model in (wide, tuned.model), (Setting("multiplexing", 3, 1), shipped):
        ours, theirs = (stjscc.evaluate(m, setting, cifar, 13, limit=2) for m in (joined, model))
        assert ours.curve == theirs.curve


def test_joining_refuses_what_it_cannot_keep(run, cifar):
    stjscc.train(setting=MULTIPLEXING, data=cifar, steps=1, width=64, out="wider", **SMALL)
    with pytest.raises(ValueError, match="of one width and depth"):
        stjscc.join(["wider", run.folder], "a.safetensors", cifar)
    with pytest.raises(FileExistsError):
        stjscc.join([run.folder], run.folder / "weights.safetensors", cifar)
