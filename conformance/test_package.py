"""The package as users get it: its wheel, its docstrings and its manual."""

import doctest
import importlib
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import skimage.data
from PIL import Image

import stjscc
from stjscc.training.cli import main
from stjscc.training.loop.config import Config

ROOT = Path(__file__).parents[1]
LAYERS = ("reference", "fast", "training")
WITH_EXAMPLES = [
    ".".join(("stjscc", *file.relative_to(ROOT).with_suffix("").parts)).removesuffix(".__init__")
    for layer in LAYERS
    for file in sorted((ROOT / layer).rglob("*.py"))
    if ">>>" in file.read_text("utf-8")
]


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_docstring_examples(name):
    failed, attempted = doctest.testmod(importlib.import_module(name))
    assert (failed, attempted > 0) == (0, True)


def test_the_alamouti_page_shows_real_output():
    failed, attempted = doctest.testfile(str(ROOT / "docs/alamouti.md"), False, encoding="utf-8")
    assert (failed, attempted > 0) == (0, True)


def test_the_python_page_runs(capsys):
    page = (ROOT / "docs/python.md").read_text("utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {"__name__": "example"})
    assert "dB" in capsys.readouterr().out


def test_the_radio_example_runs():
    section = (ROOT / "docs/cli.md").read_text("utf-8").split("## transmit and receive")[1]
    transmit, receive = re.findall(r"^    stjscc (.*)", section, re.M)[:2]
    photo = skimage.data.coffee()[:64, :96]
    Image.fromarray(photo).save("photo.jpg", quality=100)
    main(transmit.split())
    exec(re.search(r"```python\n(.*?)```", section, re.DOTALL)[1], {})
    main(receive.split())
    assert np.abs(np.asarray(Image.open("received.png"), float) - photo).mean() < 8


def test_the_manuals_links_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            if anchor:
                assert f"#-{anchor}\n" in target.read_text("utf-8").lower().replace(" ", "-"), (
                    anchor
                )


def test_the_manuals_configuration_is_that_of_the_weights_for_every_link():
    config, model = Config.load(ROOT / "docs/shipped/compact.json"), stjscc.load("shipped:any-link")
    assert config.coverage == model.trained_for
    families = {frozenset(Config.load(file).coverage) for file in ROOT.glob("docs/shipped/*.json")}
    assert families - {frozenset(config.coverage)} == {
        frozenset(s for s in model.model_card.specialised if model.trunk_of(s) == number)
        for number in range(1, len(model.networks))
    }
    assert config.coverage.keys() == stjscc.load().trained_for.keys()
    assert config.model.options.items() <= model.options.items()


def test_the_core_takes_only_codes_from_the_reference():
    sources = "".join(file.read_text("utf-8") for file in (ROOT / "fast").glob("*.py"))
    imported = re.findall(r"^\s*from \.\.(\w*) import (.*)", sources, re.M)
    assert imported == [("reference", "LEARNED, Code, code_from_columns")]


def test_the_sdists_wheel_is_whole_and_trains_outside_the_checkout(cifar, tmp_path):
    source, ignore = tmp_path / "source", shutil.ignore_patterns("__pycache__", "*.egg-info")
    for name in (*LAYERS, "src"):
        shutil.copytree(ROOT / name, source / name, symlinks=True, ignore=ignore)
    assert not [path for path in source.rglob("*") if path.is_symlink()]
    for name in ("pyproject.toml", "MANIFEST.in", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    subprocess.run([sys.executable, "-m", "build", "-n", "-o", tmp_path, source], check=True)

    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        files = [f for layer in LAYERS for f in (source / layer).rglob("*") if f.is_file()]
        expected = {f"stjscc/{file.relative_to(source).as_posix()}" for file in files}
        assert expected | {"stjscc/py.typed"} <= set(wheel.namelist())
        wheel.extractall("site")
    script = "import stjscc.training.cli as cli; print(cli.__file__); cli.main()"
    options = f"train --data {cifar} --steps 1 --width 32 --out a".split()
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    printed = subprocess.check_output([sys.executable, "-c", script, *options], env=environment)
    assert printed.decode().startswith(str(tmp_path / "site"))
    assert Path("a/reconstructions.png").exists()
