"""Training that replays CUDA graphs, against ordinary training. On a CPU, `recorder` stands in."""

import pytest
import recorder
import torch
from helpers import OwnModel
from torch.testing import assert_close

import stjscc
from stjscc import Channel, CompactModel, PaperModel, Setting
from stjscc.training.loop.replay import obstacle

pytestmark = pytest.mark.usefixtures("no_pictures")
ALAMOUTI, MULTIPLEXING = Setting(), Setting("multiplexing")
PHOTOS = torch.rand(4, 3, 128, 128, generator=torch.Generator().manual_seed(0))

# Each case has a model, options, and the number of graphs that it takes.
CASES = {
    "two heads": (lambda: CompactModel([ALAMOUTI, MULTIPLEXING], 32, 2, 2), {}, 2),
    "photos": (lambda: CompactModel(ALAMOUTI, 32, 1, 1), {"photos": PHOTOS, "steps": 28}, 2),
    "a learned code and pilots": (
        lambda: CompactModel(Setting("learned", rate="3/2"), 32, 1, 1),
        {"channel": Channel(correlation=0.5, pilots=4)},
        1,
    ),
    "the paper's": (lambda: PaperModel(MULTIPLEXING, 8), {}, 1),
}


@pytest.mark.parametrize("case", CASES)
def test_replayed_steps_are_the_ordinary_ones(case, pixels, device, monkeypatch):
    make, options, graphs = CASES[case]
    options = {"data": pixels[:40], "steps": 10, "batch_size": 4, "device": device} | options

    def train(**more):
        torch.manual_seed(0)
        run = stjscc.train(make(), **options, **more)
        figures = [[row["loss"], row["validation_psnr_db"]] for row in run.metrics]
        return torch.tensor(figures), run.model.state_dict()

    if device == "cpu":
        recorder.install(monkeypatch)
        assert_close(train(cuda_graph=True), train(), rtol=0, atol=0)
        assert recorder.Graph.replays == options["steps"] - 2 * graphs
    else:  # a GPU's sums have no fixed order, and Adam makes much of small differences
        replayed, ordinary = (train(cuda_graph=on, bf16=False)[0] for on in (True, False))
        assert_close(replayed, ordinary, rtol=2e-3, atol=0)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_compiled_layers_replay_on_cuda(pixels):
    options = {"data": pixels, "steps": 20, "width": 32, "batch_size": 16, "compile": True}
    replayed, ordinary = (stjscc.train(cuda_graph=on, **options).metrics for on in (True, False))
    assert [row["loss"] for row in replayed] == pytest.approx([r["loss"] for r in ordinary], 0.02)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.parametrize("model", ["compact", "paper"])
@pytest.mark.parametrize(
    ("setting", "channel"),
    [
        (Setting("golden"), Channel(rician_k_db=3)),
        (Setting("multiplexing", 8, 8), Channel()),
        (Setting("multiplexing", 4, 4), Channel(fading="fast", coherence=3, pilots=4)),
        (Setting("multiplexing", 4, 2, streams=2), Channel(csit=True)),
        (ALAMOUTI, Channel(fading="tdl-a", speed_kmh=30)),
    ],
    ids=str,
)
def test_every_kind_of_link_replays_on_cuda(model, setting, channel, pixels):
    options = {"steps": 6, "width": 32, "batch_size": 4, "channel": channel, "bf16": False}
    replayed, ordinary = (
        [row["loss"] for row in stjscc.train(model, setting, pixels, **options, **more).metrics]
        for more in ({"cuda_graph": True}, {})
    )
    assert replayed == pytest.approx(ordinary, 2e-3)


@pytest.mark.parametrize(
    "habit", [lambda images: images.max().item(), lambda images: torch.tensor([1.0, 2.0])]
)
def test_the_stand_in_refuses_what_a_gpu_would(habit, pixels, monkeypatch):
    class Careless(OwnModel):
        def transmit(self, images, setting, snr_db):
            habit(images)
            return super().transmit(images, setting, snr_db)

    recorder.install(monkeypatch)
    with pytest.raises(RuntimeError, match="cannot record"):
        stjscc.train(Careless(ALAMOUTI), ALAMOUTI, pixels, steps=3, device="cpu", cuda_graph=True)


def test_a_cpu_and_several_processes_are_refused(pixels, tmp_path):
    with pytest.raises(ValueError, match="needs a CUDA device, not cpu"):
        stjscc.train(data=pixels, device="cpu", cuda_graph=True, out="a")
    assert not (tmp_path / "a").exists()
    assert "one process, not 2" in obstacle(torch.device("cuda"), 2)
