"""The manual's worked example, on a few images and steps."""

import re
import shlex
import sys
from pathlib import Path

import pytest

from stjscc import Result
from stjscc.training.cli import main

PAGE = (Path(__file__).parents[2] / "docs/example.md").read_text("utf-8")


@pytest.mark.usefixtures("no_pictures")
def test_the_worked_example_runs(cifar, monkeypatch):
    pytest.importorskip("av")
    monkeypatch.setattr(sys, "path", [*sys.path])
    network = re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1]
    Path("my_network.py").write_text(network, "utf-8")
    assert len(network.splitlines()) <= 30
    shared = re.search(r'ALL="(.*)"', PAGE)[1].replace("1 5 9 13 17", "9")
    for command in re.findall(r"^    stjscc (.*)", PAGE, re.M):
        command = command.replace("$ALL", shared).replace("cifar10", shlex.quote(str(cifar)))
        main(shlex.split(re.sub(r"(--steps|--limit) \d+", r"\1 1", command)))
    results = [Result.load(f"{name}.json") for name in ("mine", "shipped", "digital", "bound")]
    assert [len(result.points) for result in results] == [4] * 4
    assert (results[0].method, results[0].points[0].extrapolated) == ("Small", False)
    for name in ("example-snr.png", "example-ratio.png"):
        assert Path(name).read_bytes().startswith(b"\x89PNG")
