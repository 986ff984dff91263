"""Edited and foreign files get one line that names them."""

import json
import shutil

import pytest
import safetensors.torch
import torch

import stjscc
from stjscc.training.models import weights


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda h: h["model"]["options"].update(width=64), "do not fit the model"),
        (lambda h: h["model"]["options"].update(width=2048, encoder_depth=2048), "past the limit"),
        (lambda h: h["model"]["options"].update(width=10**9), "from 1 to 2048"),
        (lambda h: h["model"]["options"].update(colour=1), "unknown option 'colour'"),
        (lambda h: h["model"]["settings"][0].update(trunk=5), "trunks must be numbered"),
        (lambda h: h["model"]["settings"][0].update(nr="many"), "not a stjscc weights file"),
        (lambda h: h.pop("model"), "missing required field `model`"),
        (lambda h: h.update(validated=[{"snr_db": [], "psnr_db": []}]), "a PSNR for each SNR"),
        (lambda h: h.update(format="one"), "not of a numbered format"),
    ],
)
def test_edited_weights(edit, message, run):
    with safetensors.safe_open(run.folder / "weights.safetensors", "pt") as file:
        header = json.loads(file.metadata()["stjscc"])
    edit(header)
    tensors = weights.read(run.folder / "weights.safetensors")[1]
    safetensors.torch.save_file(tensors, "edited.safetensors", {"stjscc": json.dumps(header)})
    with pytest.raises(ValueError, match=message):
        stjscc.load("edited.safetensors")


@pytest.mark.parametrize(
    "edit",
    [
        lambda state: [state],
        lambda state: torch.nn.Linear(1, 1).state_dict(),
        lambda state: state | {"log": {"step": "far"}},
        lambda state: state | {"log": state["log"] | {"checks": [{}]}},
        lambda state: state | {"parts": []},
        lambda state: state | {"parts": [{}, *state["parts"][1:]]},
        lambda state: state | {"parts": [state["parts"][0], 3, 4]},
    ],
)
def test_edited_state(edit, run):
    state = shutil.copytree(run.folder, "a") + "/state.pt"
    torch.save(edit(torch.load(state)), state)
    with pytest.raises(ValueError, match=r"state\.pt is not"):
        stjscc.train(out="a", resume=True, steps=151)


def test_weights_that_were_read_do_not_depend_on_their_file(run):
    path = shutil.copy(run.folder / "weights.safetensors", "w.safetensors")
    tensors = weights.read(weights.locate(path))[1]
    with weights.locate(path).open("r+b") as file:  # a mapping would show this
        file.seek(-(2**19), 2)
        file.write(bytes(2**19))
    torch.testing.assert_close(tensors, weights.read(run.folder / "weights.safetensors")[1])
