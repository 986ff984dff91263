"""Files that earlier releases wrote. They are never regenerated: a new format adds new ones."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import skimage.data
import torch

import stjscc
from stjscc import Result, Setting, fast
from stjscc.training.cli import main
from stjscc.training.data.pictures import read_photo
from stjscc.training.sending.samples import read_agreement

STORED = Path(__file__).parents[1] / "stored" / "format-1"


@pytest.mark.parametrize(
    ("weights", "setting"),
    [
        ("format-1/run", Setting("alamouti")),
        ("format-1/run", Setting("multiplexing")),
        ("format-1/joined.safetensors", Setting("learned", rate="3/2")),
        ("format-1/paper.safetensors", Setting("multiplexing")),
        ("format-2/run", Setting("alamouti")),
        ("format-2/run", Setting("multiplexing")),
    ],
    ids=str,
)
def test_stored_weights_give_the_stored_output(weights, setting, device):
    weights = STORED.parent / weights
    stored = safetensors.torch.load_file(weights.parent / "signals.safetensors", device)
    model, scheme = stjscc.load(weights).to(device), setting.name
    kind = model.name.removesuffix("-1")
    H, noise = torch.view_as_complex(stored["H"]), torch.view_as_complex(stored["noise"])
    with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        S = model.transmit(stored["image"], setting, 11)
        received = model.receive(fast.apply_channel(S, H, 11, noise), H, setting, 11, size=(20, 38))
    for name, got in (("S", torch.view_as_real(S)), ("received", received)):
        torch.testing.assert_close(got, stored[f"{kind}/{scheme}/{name}"], atol=1e-3, rtol=0)


@pytest.mark.usefixtures("no_pictures")
@pytest.mark.parametrize("version", ["format-1", "format-2"])
def test_a_stored_run_opens_and_goes_on(version, tmp_path):
    folder = shutil.copytree(STORED.parent / version / "run", tmp_path / "run")
    result = Result.load(folder / "validation-alamouti-2x2-1_8.json")
    assert (result.setting, result.split, len(result.points)) == (Setting(), "validation", 5)
    *_, before, after = stjscc.train("compact", out=folder, resume=True, steps=201).metrics
    assert (before["step"], after["step"]) == (200, 201)
    assert after["validation_psnr_db"] == pytest.approx(before["validation_psnr_db"], abs=0.2)


def test_stored_runs_join_with_their_like(run, cifar):
    stjscc.join([STORED / "joined.safetensors", STORED / "run"], "a.safetensors", cifar, limit=1)
    assert (
        stjscc.load("a.safetensors").trained_for.keys()
        > stjscc.load(STORED / "run").trained_for.keys()
    )
    with pytest.raises(ValueError, match="compact and compact-1 are different networks"):
        stjscc.join([run.folder, STORED / "run"], "b.safetensors", cifar)


def test_stored_samples_are_received():
    np.savez("heard.npz", Y=np.load(STORED / "sent.npz")["S"], H=np.eye(2), noise_var=0)
    files = [str(STORED / "sent.npz"), "heard.npz"]
    main(["receive", *files, "--weights", str(STORED / "run"), "--out", "a.png"])
    sent = safetensors.torch.load_file(STORED / "signals.safetensors")["image"][0]
    assert (read_photo(Path("a.png")) / 255 - sent).square().mean() < sent.var() / 4


def test_samples_of_the_first_shipped_weights_are_received_at_any_size():
    """`photo.npz` is of a size that now goes to the photo model."""
    np.savez("heard.npz", Y=np.load(STORED / "photo.npz")["S"], H=np.eye(2), noise_var=0)
    main(["receive", str(STORED / "photo.npz"), "heard.npz", "--out", "a.png"])
    sent = torch.tensor(skimage.data.coffee()[:128, :160]).permute(2, 0, 1)
    assert (read_photo(Path("a.png")).float() - sent).square().mean() < 20


def test_newer_formats_are_refused_by_name(tmp_path):
    folder = shutil.copytree(STORED / "run", tmp_path / "run")
    newer = pytest.raises(ValueError, match=r"format version 9.*Upgrade stjscc")
    torch.save({"format": 9}, folder / "state.pt")
    with newer:
        stjscc.train(out=folder, resume=True)
    (folder / "config.json").write_text(json.dumps({"format": 9}))
    with newer:
        stjscc.train(out=folder, resume=True)
    with newer:
        Result.load(folder / "config.json")
    np.savez("sent.npz", format=9)
    with newer:
        read_agreement([Path("sent.npz")])
    safetensors.torch.save_file({}, folder / "weights.safetensors", {"stjscc": '{"format": 9}'})
    with newer:
        stjscc.load(folder)


def test_run_state_cannot_name_code(tmp_path):
    folder = shutil.copytree(STORED / "run", tmp_path / "run")
    torch.save({"format": 1, "log": print}, folder / "state.pt")
    with pytest.raises(ValueError, match="holds more than tensors"):
        stjscc.train(out=folder, resume=True)
