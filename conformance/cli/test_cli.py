import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

import stjscc
from stjscc import Result, Setting
from stjscc.training.cli import main
from stjscc.training.figures import curves

RUN_PY = Path(__file__).parents[2] / "training" / "run.py"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train --scheme alamouti --nt 3", "alamouti needs nt=2, not 3"),
        ("train --ratio 1/7", "Nearest: 13/96 and 7/48"),
        ("train --data nowhere", "no data at nowhere"),
        ("train --data .", "neither CIFAR-10 nor images"),
        ("train --minuts 3", "--minuts"),
        ("train --nr two", "two"),
        ("train --resume", "name the folder"),
        (
            "evaluate --weights shipped:compact --ratio 1/8 1/4 --limit 1",
            "do not cover alamouti 2×2 at ratio 1/4",
        ),
        ("send nowhere.png --out a.png", "nowhere.png"),
        ("receive nowhere.npz --out a.png", "nowhere.npz"),
        ("train --config nowhere.json", "nowhere.json"),
        ("evaluate --weights nowhere", "no weights at nowhere"),
        ("evaluate --weights {run} --scheme multiplexing", "do not cover multiplexing 2×2"),
        ("evaluate --weights {run} --snr nan", "between -50 and 100"),
        ("evaluate --weights {run} --data {cifar} --limit 0", "at least 1"),
        ("evaluate --weights {run} --json {run}/weights.safetensors", "is not a result file"),
        ("evaluate --weights {run} --json {run}/config.json", "not a result file"),
        ("reproduce --data {cifar} --out f --minutes 5", "need --train"),
        ("evaluate --weights {run} --json a.json --csv a.json", "would overwrite a.json"),
        ("evaluate --weights {run} --csv {run}/metrics.jsonl", "is not a result table"),
        ("evaluate --weights {run} --json {run}/config.json/a.json", "cannot write"),
        ("reproduce --data {cifar} --out {run}/config.json/f", "cannot write"),
        ("train --out {run}/config.json/a", "config.json"),
        ("baseline --modulation qpsk", "--modulation does not go with --method separation"),
        ("baseline --method digital --codec jpeg --modulation 8psk", "one of QPSK, 16-QAM"),
        ("baseline --method digital --codec jpeg --code-rate 1/0", "from 1/5 to 11/12"),
        ("baseline --method digital --scheme learned --rate 1", "Name a fixed scheme"),
        ("evaluate --weights {run} --ratio 1/8 one", "ratio must look like"),
        ("evaluate --weights {run} --metric nowhere:f", "cannot import nowhere:f"),
        ("plot {run}/validation-alamouti-2x2-1_8.json --y lpips", "has no score lpips"),
        ("plot {run}/validation-alamouti-2x2-1_8.json --published", "no published curve"),
        ("plot nowhere.json", "nowhere.json"),
    ],
)
def test_a_mistake_gets_one_line(command, message, run, cifar, capsys):
    with pytest.raises(SystemExit) as stop:
        main(command.format(run=run.folder, cifar=cifar).split())
    out, error = capsys.readouterr()
    assert stop.value.code in (1, 2)
    assert (out, len(error.splitlines())) == ("", 1)
    assert message in error
    assert not list(Path().iterdir())


def test_evaluate_writes_what_python_returns(run, cifar, capsys):
    options = (
        "--scheme Alamouti --nr 4 --ratio 0.125 --snr -5 13 --limit 9 --json r.json --csv r.csv"
    )
    main(["evaluate", "--weights", str(run.folder), "--data", str(cifar), *options.split()])
    expected = stjscc.evaluate(run.model, Setting(nr=4), cifar, [-5, 13], limit=9)
    stored = json.loads(Path("r.json").read_text())
    assert Result.load("r.json").curve == pytest.approx(expected.curve, abs=1e-3)
    assert stored["setting"] == {"scheme": "alamouti", "nt": 2, "nr": 4, "ratio": "1/8"}
    assert (stored["split"], stored["images"], stored["seed"]) == ("test", 9, 0)
    printed = capsys.readouterr().out
    assert f"{stored['points'][1]['psnr_db']:.2f}" in printed
    assert "Extrapolated" in printed


def test_baseline_and_plot(cifar):
    pytest.importorskip("av")
    main(f"baseline --nt 3 --nr 1 --data {cifar} --snr 0 10 --limit 2 --json b.json".split())
    assert Result.load("b.json").draws == 100
    Path("_cost $1 and $\\frac.json").write_text('{"points": [{"snr_db": 1, "psnr_db": 20}]}')
    main(["plot", "b.json", "_cost $1 and $\\frac.json", "--out", "both.svg"])
    drawing = Path("both.svg").read_text(encoding="utf-8")
    assert "HEVC intra at capacity" in drawing
    assert "_cost" in drawing


def test_plot_reads_our_csv_and_shows_a_long_label_whole(run):
    run.validation[0].save_csv("a.csv")
    assert Result.load("a.csv").points == run.validation[0].points
    main(["plot", "a.csv", "./a.csv", "--out", "once.svg"])
    assert Path("once.svg").read_text("utf-8").count("<!-- a -->") == 1
    figure = curves.plot(run.validation, ["a long label " * 20])
    figure.draw_without_rendering()
    legend = figure.legends[0].get_window_extent()
    assert 0 <= legend.x0 < legend.x1 <= figure.bbox.x1


def test_exhausted_memory_gets_one_line(monkeypatch):
    monkeypatch.setattr(Result, "load", lambda path: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(SystemExit, match="out of memory"):
        main(["plot", "a.json"])


def test_resume_takes_what_is_left_out_from_the_run(run, tmp_path, capsys):
    shutil.copytree(run.folder, tmp_path / "a")
    main(["train", "--resume", "--out", "a", "--nr", "2", "--steps", "152"])
    out, error = capsys.readouterr()
    assert "Resuming at step 150." in error
    assert "Trained for 152 steps" in out
    assert "reconstructions.png" in out


def test_help_mistakes_and_the_reference_load_no_torch():
    script = """
import contextlib, sys
import stjscc.reference
from stjscc.training.cli import main
from stjscc.training.figures import curves
for command in ("--help", "train --help", "train --minuts 3", "train --nt 3"):
    with contextlib.suppress(SystemExit):
        main(command.split())
assert "torch" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "--minutes" in done.stdout


@pytest.mark.skipif(os.name != "posix", reason="needs SIGTERM")
def test_run_py_trains_without_a_compiler_and_saves_on_sigterm(cifar, tmp_path):
    options = f"--data {cifar} --width 32 --batch-size 4 --steps 1500 --device cpu --out a"
    environment = {"CXX": "no-such-compiler", "TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "kernels")}
    command = [sys.executable, RUN_PY, *options.split()]
    with subprocess.Popen(command, env=os.environ | environment, stderr=subprocess.PIPE) as process:
        deadline = time.monotonic() + 120
        while not Path("a/weights.safetensors").exists() and process.poll() is None:
            if time.monotonic() > deadline:
                break
            time.sleep(0.1)
        process.terminate()
        error = process.communicate()[1].decode()
    assert process.returncode == -signal.SIGTERM, error
    assert "Training without compilation" in error
    assert "Saved at step" in error
    assert "CUDA" not in error
    assert stjscc.load("a").trained_for == {Setting(): (9, 17)}
