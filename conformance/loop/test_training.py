import errno
import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE

import numpy as np
import pytest
import torch
from helpers import PAPER_SCHEMES, OwnModel
from torch.testing import assert_close

import stjscc
from stjscc import Setting
from stjscc.training.data.splits import load_training_data
from stjscc.training.formats import atomic
from stjscc.training.loop.batches import Batches
from stjscc.training.loop.muon import Muon
from stjscc.training.loop.recipes import BudgetRecipe, PaperRecipe

SETTING = Setting()
SMALL = {"batch_size": 4, "device": "cpu"}


def contents(folder):
    return {file.name: file.read_bytes() for file in Path(folder).iterdir()}


def test_a_run_learns_and_leaves_a_whole_folder(run, cifar):
    assert set(contents(run.folder)) == {
        *("config.json", "metrics.jsonl", "state.pt", "weights.safetensors"),
        *("learning-curve.png", "psnr-against-snr.png", "reconstructions.png"),
        "validation-alamouti-2x2-1_8.json",
    }
    rows = [json.loads(line) for line in (run.folder / "metrics.jsonl").read_text().splitlines()]
    assert [row["step"] for row in rows] == list(range(15, 151, 15))
    assert json.loads((run.folder / "config.json").read_text())["versions"]["torch"]
    curve = list(
        stjscc.evaluate(stjscc.load(run.folder), SETTING, cifar, [-5, 5, 15]).curve.values()
    )
    assert curve == sorted(curve)
    assert curve[-1] > 22


@pytest.mark.usefixtures("no_pictures")
@pytest.mark.parametrize(("scheme", "nt"), PAPER_SCHEMES)
def test_the_papers_model_learns_in_each_scheme(scheme, nt, cifar, device):
    options = {"width": 8, "steps": 40, "learning_rate": 3e-3, "batch_size": 4, "device": device}
    run = stjscc.train("paper", Setting(scheme, nt), cifar, **options)
    assert run.metrics[-1]["validation_psnr_db"] > run.metrics[0]["validation_psnr_db"] + 2


def test_the_papers_schedule():
    recipe = PaperRecipe(torch.nn.Linear(1, 1), None, torch.float32)
    stops, rates = [], []
    for error in [5, 6, 6, 6, 4, *[4] * 12]:
        stops.append(recipe.end_epoch(error))
        rates.append(recipe.adam.param_groups[0]["lr"])
    assert stops == [False] * 16 + [True]
    assert rates[:16] == pytest.approx([1e-4] * 8 + [8e-5] * 4 + [6.4e-5] * 4)


@pytest.mark.usefixtures("no_pictures")
def test_without_a_budget_the_papers_recipe_stops_on_a_plateau(pixels, monkeypatch):
    monkeypatch.setattr("stjscc.training.loop.trainer._SHORTEST_EPOCH", 1)
    options = {"recipe": "paper", "learning_rate": 1e-30, **SMALL}
    run = stjscc.train(OwnModel(SETTING), SETTING, pixels[:9], **options)
    assert [row["step"] for row in run.metrics] == list(range(2, 28, 2))  # 1 + 12 epochs


def test_muon_is_torchs_in_batches():
    ours = [torch.randn(shape) for shape in [(12, 8), (8, 12), (12, 8)]]
    start, theirs = [m.clone() for m in ours], [m.clone() for m in ours]
    optimizers = Muon(ours, 0.1, 0.2, torch.float32), torch.optim.Muon(theirs, 0.1, 0.2)
    for _ in range(3):
        for a, b in zip(ours, theirs, strict=True):
            a.grad = torch.randn_like(a)
            b.grad = a.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    for a, b, before in zip(ours, theirs, start, strict=True):
        assert (a - b).norm() < 0.03 * (b - before).norm()  # torch's works in bfloat16


def test_an_epoch_shows_each_image_once_and_half_of_them_mirrored():
    pixels = torch.arange(24, dtype=torch.uint8).view(12, 1, 1, 2)
    batches = Batches(pixels.clone(), 4, seed=0, flips=True)
    first, second = (
        torch.cat([batches[s] for s in steps]) * 255 for steps in ([0, 1, 2], [3, 4, 5])
    )
    assert first.flatten().sort().values.round().tolist() == list(range(24))
    assert (first[..., 0] > first[..., 1]).sum() == 6
    assert not torch.equal(first, second)
    assert torch.equal(batches.pixels, pixels)


def test_test_images_are_never_read(cifar, tmp_path):
    (shutil.copytree(cifar, tmp_path / "data") / "test_batch.bin").unlink()
    run = stjscc.train(OwnModel(SETTING), data="data", steps=2, **SMALL)
    assert (run.validation[0].split, run.validation[0].images) == ("validation", 20)


@pytest.mark.usefixtures("no_pictures")
def test_the_best_weights_are_kept_and_not_the_last(cifar):
    model = OwnModel(SETTING)

    def spoil(status):
        if status.step == 8:
            model.decoder.bias.data += 5

    run = stjscc.train(model, data=cifar, steps=10, progress=spoil, bf16=False, **SMALL)
    scores = [row["validation_psnr_db"] for row in run.metrics]
    assert scores[-1] < max(scores) - 0.5
    for best in (model, stjscc.load(run.folder, OwnModel(SETTING))):
        result = stjscc.evaluate(best, SETTING, cifar, 13, split="validation")
        assert result.points[0].psnr_db == pytest.approx(max(scores))


@pytest.mark.usefixtures("no_pictures")
def test_one_model_for_several_settings_and_then_fine_tuned(cifar):
    ranges = {SETTING: (9, 17), Setting("multiplexing", nt=3, nr=1): (2, 10)}
    model = stjscc.load(stjscc.train("compact", ranges, cifar, steps=4, width=32, **SMALL).folder)
    assert model.trained_for == ranges
    assert model.networks[0].decoder.linear.weight[:, :36].any(dim=(0, 2, 3)).all()  # from zero
    stjscc.train(model, SETTING, cifar, snr_db=5, steps=1, out="tuned", **SMALL)
    assert stjscc.load("tuned").trained_for == {SETTING: (5, 5)}
    assert stjscc.train(out="tuned", resume=True, steps=2).metrics[-1]["step"] == 2


@pytest.mark.usefixtures("no_pictures")
def test_minutes_end_a_run(cifar):
    run = stjscc.train(OwnModel(SETTING), data=cifar, minutes=0.01, **SMALL)
    assert run.metrics[-1]["seconds"] >= 0.6
    assert all(row["seconds"] <= 0.6 for row in run.metrics[:-1])


class Crash(Exception):
    pass


@pytest.mark.usefixtures("no_pictures")
@pytest.mark.parametrize("kind", ["compact", "paper", "own"])
def test_a_broken_run_resumes_to_the_same_weights(kind, cifar, caplog):
    def start(out, **options):
        torch.manual_seed(5)
        model = {"model": OwnModel(SETTING)} if kind == "own" else {"model": kind, "width": 32}
        return stjscc.train(**model, data=cifar, steps=10, out=out, **SMALL, **options)

    def crash_or_interrupt(status):
        if status.step == 3 and not crashed:
            crashed.append(True)
            raise Crash
        if status.step == 6:
            signal.raise_signal(signal.SIGINT)

    crashed, unbroken = [], start("unbroken")
    with pytest.raises(Crash):
        start("broken", resume=True, progress=crash_or_interrupt)
    with caplog.at_level("INFO", "stjscc"):
        with pytest.raises(KeyboardInterrupt):
            start("broken", resume=True, progress=crash_or_interrupt)
        resumed = start("broken", resume=True)
    assert [m for m in caplog.messages if "Resuming" in m] == [
        f"Resuming at step {n}." for n in (2, 6)
    ]
    assert_close(resumed.model.state_dict(), unbroken.model.state_dict(), rtol=0, atol=0)
    assert [row["loss"] for row in resumed.metrics] == [row["loss"] for row in unbroken.metrics]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.usefixtures("no_pictures")
def test_a_second_run_in_one_folder_is_refused_while_the_first_goes_on(cifar):
    refusals = []

    def intrude(status):
        for resume in (False, True):
            with pytest.raises(FileExistsError, match="still going in a") as refusal:
                stjscc.train(data="never read", out="a", resume=resume)
            refusals.append(refusal)

    run = stjscc.train(OwnModel(SETTING), data=cifar, steps=2, out="a", progress=intrude, **SMALL)
    assert (len(refusals), run.metrics[-1]["step"]) == (4, 2)


@pytest.mark.usefixtures("no_pictures")
def test_a_killed_run_leaves_no_stale_lock(cifar, caplog):
    hold = "import filelock\nwith filelock.FileLock('a/.lock'): input('held\\n')"
    Path("a").mkdir()
    with subprocess.Popen([sys.executable, "-c", hold], stdin=PIPE, stdout=PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(FileExistsError, match="still going"):
            stjscc.train(out="a", resume=True)
        holder.kill()
    stjscc.train(OwnModel(SETTING), data=cifar, steps=1, out="a", resume=True, **SMALL)
    assert caplog.messages == ["There is no run in a to resume. Starting a new one."]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_repeated_signal_does_not_cut_the_save_short(number, cifar, monkeypatch):
    def again(descriptor):
        signal.raise_signal(number)

    def stop(status):
        monkeypatch.setattr(atomic, "fsync", again)
        signal.raise_signal(number)

    before = signal.signal(number, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            stjscc.train(OwnModel(SETTING), data=cifar, steps=30, out="a", progress=stop, **SMALL)
    finally:
        signal.signal(number, before)
    assert torch.load("a/state.pt")["log"]["step"] > 0


@pytest.mark.usefixtures("no_pictures")
def test_weights_remember_their_channel_and_data_but_not_its_path(pixels, tmp_path):
    folder, channel = tmp_path / "private" / "mine.npy", stjscc.Channel(correlation=0.5)
    folder.parent.mkdir()
    np.save(folder, pixels[:20].numpy())
    np.save("other.npy", pixels[20:24].numpy())
    stjscc.train(data=folder, channel=channel, width=32, steps=1, out="a", **SMALL)
    stjscc.train(weights="a", data="other.npy", channel=channel, steps=1, out="b", **SMALL)
    assert b"private" not in Path("b/weights.safetensors").read_bytes()

    def marks(weights, data, **options):
        result = stjscc.evaluate(stjscc.load(weights), SETTING, data, 13, limit=1, **options)
        return result.points[0].extrapolated, "caution" in result.details

    assert (
        marks("a", folder, channel=channel) == marks("b", folder, channel=channel) == (False, True)
    )
    assert marks("a", "other.npy") == marks("a", folder, split="validation") == (True, False)
    colour = pixels[:18].double().mean((0, 2, 3)) / 255
    assert stjscc.load("a").model_card.mean_colour == pytest.approx(colour.tolist())


def test_a_finished_run_is_never_changed(run, pixels, tmp_path):
    folder = shutil.copytree(run.folder, tmp_path / "a")
    before = contents(folder)
    assert stjscc.train(out=folder, resume=True).validation == run.validation
    for options, message in [
        ({"seed": 1}, "another seed"),
        ({"width": 64}, "another model"),
        ({"model": "paper"}, "another model"),
        ({"snr_db": (0, 5)}, "another settings"),
        ({"data": pixels, "steps": 200}, "not the data that the run began on"),
    ]:
        with pytest.raises(ValueError, match=message):
            stjscc.train(out=folder, resume=True, **options)
    with pytest.raises(FileExistsError, match="holds a run"):
        stjscc.train(out=folder, steps=1)
    with pytest.raises(FileExistsError, match="not empty"):
        stjscc.train(out=tmp_path, steps=1, resume=True)
    assert contents(folder) == before
    (folder / "state.pt").unlink()
    with pytest.raises(FileNotFoundError, match="cannot resume without"):
        stjscc.train(out=folder, resume=True)


def test_a_folder_taken_while_the_data_loads_is_left_alone(run, cifar, monkeypatch):
    def slowly(*sources):
        shutil.copytree(run.folder, "a", dirs_exist_ok=True)
        return load_training_data(*sources)

    monkeypatch.setattr(BudgetRecipe, "load", slowly)
    with pytest.raises(FileExistsError, match="holds a run"):
        stjscc.train(data=cifar, width=32, steps=1, out="a")
    assert contents("a") == contents(run.folder)


@pytest.mark.parametrize("trouble", ["nan", "full disk"])
def test_trouble_never_replaces_a_good_save(trouble, cifar, monkeypatch):
    model, before = OwnModel(SETTING), {}

    def full_disk(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    def cause(status):
        if status.step == 5:
            before.update(contents("a"))
            del before[".lock"]
            if trouble == "nan":
                model.encoder.weight.data[0] = torch.nan
            else:
                monkeypatch.setattr(atomic, "fsync", full_disk)

    with pytest.raises(FloatingPointError if trouble == "nan" else OSError):
        stjscc.train(model, data=cifar, steps=10, out="a", progress=cause, **SMALL)
    assert "weights.safetensors" in before
    assert contents("a") == before


@pytest.mark.usefixtures("no_pictures")
def test_training_leaves_the_callers_random_numbers_alone(cifar):
    state = torch.get_rng_state()
    stjscc.train(data=cifar, steps=1, width=32, **SMALL)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"minutes": 1, "steps": 1}, "not both"),
        ({"steps": 0}, "steps must be above 0"),
        ({"minutes": float("nan")}, "minutes must be above 0"),
        ({"snr_db": (17, 9)}, "low to high"),
        ({"snr_db": (9, 11, 13)}, "range of two"),
        ({"snr_db": float("inf")}, "between -50 and 100"),
        ({"model": "huge"}, "unknown model"),
        ({"batch_size": 20_000}, "limit is 4,096 images"),
        ({"model": "paper", "width": 2048}, "past the limit"),
        ({"recipe": "photo"}, "only with each other"),
        ({"width": 50}, "multiple of 32"),
        ({"device": "tpu"}, "no device 'tpu'"),
        ({"model": "paper", "setting": [SETTING, Setting(ratio="1/4")]}, "one scheme and ratio"),
    ],
)
def test_refusals_leave_no_folder(options, message):
    with pytest.raises(ValueError, match=message):
        stjscc.train(out="a", **options)
    assert not Path("a").exists()
