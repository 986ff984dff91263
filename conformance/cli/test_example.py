"""The manual's worked example, on a few images and steps, and the pages that go with it."""

import re
import shlex
import sys
from pathlib import Path

import pytest
import skimage.data
from PIL import Image

from stjscc import Result
from stjscc.training.cli import main

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "example.md").read_text("utf-8")


def code_of(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))


@pytest.fixture
def network(monkeypatch, no_pictures):
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("my_network.py").write_text(code_of(PAGE), "utf-8")
    return code_of(PAGE)


@pytest.mark.usefixtures("network")
@pytest.mark.parametrize(
    ("page", "printed"), [("training", "validation_loss"), ("scores", "{9.0:")]
)
def test_the_pages_code_runs(page, printed, capsys):
    sys.path.append(str(Path.cwd()))
    exec(code_of((DOCS / f"{page}.md").read_text("utf-8")), {"__name__": "example"})
    assert printed in capsys.readouterr().out


def test_the_worked_example_runs(network, cifar, monkeypatch):
    pytest.importorskip("av")
    monkeypatch.setattr("stjscc.training.data.validation._MOST_CROPS", 1)
    Path("kodak").mkdir()  # which comes before the download
    Image.fromarray(skimage.data.coffee()[:128, :128]).save("kodak/a.png")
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
