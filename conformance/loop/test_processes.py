"""Training in several processes, over gloo on this machine."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import stjscc
from stjscc import Setting
from stjscc.training.models.compact.any_link import AnyLink

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.skipif(not torch.distributed.is_available(), reason="no torch.distributed")

OPTIONS = {"width": 32, "batch_size": 8, "steps": 6, "bf16": False, "device": "cpu"}
SCRIPT = f"""
import signal, sys
import pytest, torch, stjscc
from stjscc.training.loop import train, trainer

torch.distributed.init_process_group("gloo")
rank, data = torch.distributed.get_rank(), sys.argv[1]
train.write_report = lambda trainer, keep: []
settings = [stjscc.Setting(), stjscc.Setting("multiplexing")]

# Only the second process gets the signal, yet both stop, and both go on.
step = trainer.Trainer.step
def interrupted(self):
    step(self)
    if rank == 1 and self.log.step == 3:
        signal.raise_signal(signal.SIGINT)
trainer.Trainer.step = interrupted
with pytest.raises(KeyboardInterrupt):
    stjscc.train("compact", settings, data, out="two", **{OPTIONS})
run = stjscc.train(out="two", resume=True, bf16=False, device="cpu")
torch.save(run.model.state_dict(), f"rank-{{rank}}.pt")

with pytest.raises(FileExistsError):
    stjscc.train(data=data, out="two")
with pytest.raises(ValueError, match="multiple of 2"):
    stjscc.train(data=data, batch_size=3)
torch.distributed.destroy_process_group()
"""


def torchrun(*arguments):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    local = [
        "--rdzv-backend",
        "c10d",
        "--rdzv-endpoint",
        "127.0.0.1:0",
        "--local-addr",
        "127.0.0.1",
    ]
    done = subprocess.run(
        [*launcher, *local, *arguments], capture_output=True, text=True, timeout=240
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_two_processes_update_as_one_does_on_the_joined_batch(cifar):
    Path("script.py").write_text(SCRIPT)
    torchrun("script.py", cifar)
    settings = [Setting(), Setting("multiplexing")]
    torch.manual_seed(0)
    start = stjscc.CompactModel(settings, width=32).state_dict()
    alone = stjscc.train("compact", settings, cifar, out="one", **OPTIONS)
    first, second = (torch.load(f"rank-{rank}.pt") for rank in range(2))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    for name, expected in alone.model.state_dict().items():
        assert (first[name] - expected).norm() <= 0.01 * (expected - start[name]).norm(), name
    together = [json.loads(row) for row in Path("two/metrics.jsonl").read_text().splitlines()]
    assert [row["loss"] for row in together] == pytest.approx(
        [row["loss"] for row in alone.metrics], abs=1e-4
    )


def test_under_minutes_all_stop_together_and_one_reports(cifar):
    options = f"--data {cifar} --width 32 --batch-size 4 --minutes 0.02 --device cpu"
    printed = torchrun(ROOT / "training" / "run.py", *options.split())
    assert printed.count("Trained for") == 1
    (folder,) = Path("runs").iterdir()
    assert (folder / "reconstructions.png").exists()


def test_only_the_first_process_needs_the_run_to_resume(cifar):
    for rank in "01":
        Path(rank).mkdir()
    stjscc.train(data=cifar, channel=stjscc.Channel(pilots=4), out="0/run", **OPTIONS)
    Path("script.py").write_text(
        "import os, stjscc.training.cli as cli; os.chdir(os.environ['RANK']); cli.main()"
    )
    printed = torchrun("script.py", "train", "--out", "run", "--resume", "--device", "cpu")
    assert "4 pilots" in printed
    assert not any(Path("1").iterdir())


@pytest.mark.parametrize("name", ["any-link", "photo"])
def test_a_surrogate_is_static_as_the_processes_take_it_to_be(name):
    if name == "photo":
        objective = stjscc.PhotoModel(width=8, encoder_depth=1, decoder_depth=1).networks
    else:
        network = stjscc.CompactModel([Setting()], width=32).networks[0]
        objective = AnyLink(network, [(Setting(), stjscc.Channel(), (9, 17), 1.0)])
    buffers = {key: buffer.clone() for key, buffer in objective.named_buffers()}
    images = torch.rand(2, 3, 48, 48)
    objective(images, *objective.draw(images, torch.Generator()))[0].sum().backward()
    assert [key for key, value in objective.named_parameters() if value.grad is None] == []
    torch.testing.assert_close(dict(objective.named_buffers()), buffers, rtol=0, atol=0)
