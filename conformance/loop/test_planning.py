"""Where a run's choices come from: a configuration file, earlier weights, turns and photos."""

import json
from collections import Counter
from pathlib import Path

import pytest
import torch
from helpers import OwnModel

import stjscc
from stjscc import Setting
from stjscc.training.cli import main

SMALL = {"batch_size": 4, "device": "cpu"}
pytestmark = pytest.mark.usefixtures("no_pictures")


def stored(folder):
    return json.loads(Path(folder, "config.json").read_text())


def test_a_saved_configuration_gives_the_same_run(cifar):
    first = stjscc.train(data=cifar, snr_db=(0, 5), steps=3, width=32, seed=7, out="a", **SMALL)
    main(["train", "--config", "a/config.json", "--out", "b", "--device", "cpu"])
    assert stored("b") == stored("a")
    torch.testing.assert_close(
        stjscc.load("b").state_dict(), first.model.state_dict(), rtol=0, atol=0
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_edited_configuration_counts_and_options_outrank_it(encoding, run):
    config = stored(run.folder) | {"steps": 2.0, "seed": 5}
    config["settings"][0] |= {"scheme": "Multiplexing", "ratio": 0.25, "snr_db": [-3, 4]}
    config["model"]["options"]["decoder_depth"] = 2
    Path("edited.json").write_text(json.dumps(config, indent=1), encoding, newline="\r\n")
    main(["train", "--config", "edited.json", "--seed", "6", "--out", "a"])
    model = stjscc.load("a")
    assert model.trained_for == {Setting("multiplexing", ratio="1/4"): (-3, 4)}
    assert (len(model.networks[0].decoder.blocks), stored("a")["steps"], stored("a")["seed"]) == (
        2,
        2,
        6,
    )


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda c: c.update(stpes=3), "unknown field `stpes`"),
        (lambda c: c["settings"][0].update(snr=3), "unknown field `snr`"),
        (lambda c: c["model"].update(width=64), "unknown field `width`"),
        (lambda c: c["model"]["options"].update(depth=3), "unknown option 'depth'"),
        (lambda c: c["model"].update(name="huge"), "unknown model 'huge'"),
        (lambda c: c["channel"].update(pilot=3), "pilot"),
        (lambda c: c.update(steps="many"), r"Expected `int.*got `str` - at `\$.steps`"),
        (lambda c: c.update(minutes=3), "not both"),
        (lambda c: c["settings"][0].update(turns=0), "turns must be from 1 to 100"),
        (lambda c: c["settings"][0].update(snr_db=[1, 2, 3]), "range of two"),
        (lambda c: c.update(settings=c["settings"] * 2), "each of them once"),
    ],
)
def test_a_wrong_edit_is_named(edit, message, run):
    config = stored(run.folder)
    edit(config)
    Path("edited.json").write_text(json.dumps(config))
    with pytest.raises(ValueError, match=message):
        stjscc.train(config="edited.json", out="a")
    assert not Path("a").exists()


def test_keys_left_out_get_their_defaults(cifar):
    config = {"data": str(cifar), "steps": 1, "model": {"options": {"width": 32}}}
    Path("short.json").write_text(json.dumps(config | {"settings": [{"nr": 4}]}))
    assert stjscc.train(config="short.json", out="a").model.trained_for == {Setting(nr=4): (9, 17)}
    assert (stored("a")["batch_size"], stored("a")["recipe"]) == (64, "budget")


def test_turns_of_auto_go_to_each_of_its_schemes(cifar):
    auto, other = Setting("auto"), Setting(nr=1)
    stjscc.train("compact", [auto, other], cifar, turns={auto: 3}, width=32, steps=1, out="a")
    assert [setting["turns"] for setting in stored("a")["settings"]] == [3, 3, 1]
    stjscc.train(setting=auto, config="a/config.json", out="b")
    assert [setting["turns"] for setting in stored("b")["settings"]] == [3, 3]


def test_fine_tuning_starts_from_the_weights_for_any_setting(cifar):
    common = f"train --weights shipped --data {cifar} --batch-size 4 --steps 1"
    main(f"{common} --scheme alamouti --out same".split())
    main(f"{common} --ratio 1/3 --out wider".split())
    shipped, same, wider = map(stjscc.load, ("shipped", "same", "wider"))
    assert stjscc.evaluate(same, Setting(), cifar, 13).points[0].psnr_db > 27
    assert list(wider.trained_for) == [Setting(ratio="1/3")]
    assert len(wider.heads) == len(shipped.heads) + 1
    torch.testing.assert_close(
        wider.trunks.state_dict(), shipped.trunks.state_dict(), rtol=0, atol=0.01
    )
    assert stjscc.train(out="wider", resume=True, steps=2).metrics[-1]["step"] == 2
    with pytest.raises(ValueError, match="weights decide the model"):
        stjscc.train("paper", weights="shipped")


def test_turns_and_photos_decide_what_each_step_sees(cifar):
    seen, rare, often = [], Setting(nr=1), Setting(nr=4)

    class Watching(OwnModel):
        def transmit(self, images, setting, snr_db):
            if self.training:
                seen.append((setting, *images.shape[::2]))
            return super().transmit(images, setting, snr_db)

    options = {"photos": "bundled", "turns": {often: 2}, "batch_size": 32, "device": "cpu"}
    stjscc.train(Watching(rare), [rare, often], cifar, steps=21, **options)
    assert Counter(seen) == {
        (rare, 32, 32): 6, (often, 32, 32): 12, (rare, 2, 128): 1, (often, 2, 128): 2,
    }  # fmt: skip
    with pytest.raises(ValueError, match="photos need 128 pixels a side"):
        stjscc.train(photos=cifar)
