"""The shipped model on other channels, as it is and briefly fine-tuned.

    python benchmarks/channels.py DATA OUT

The first case is the control: the same fine-tuning on the channel that the model knows. Scores
are on validation images. Finished runs in OUT are reused.
"""

import sys
from pathlib import Path

import numpy as np

import stjscc
from stjscc import Channel, Result, Setting
from stjscc.training.figures import curves

STEPS, BATCH_SIZE, LEARNING_RATE, IMAGES, SNRS = 300, 32, 3e-4, 1000, (9, 13, 17)


def two_rays(path, count=5000):
    """Write what a ray tracer might: two paths at any angles, between half-wavelength arrays."""
    rng = np.random.default_rng(0)
    ends = np.exp(1j * np.pi * np.sin(rng.uniform(0, 2 * np.pi, (2, count, 2, 1))) * np.arange(2))
    gains = 1e-4 * rng.normal(size=(count, 2, 2)) @ [1, 1j]
    np.save(path, np.einsum("np,npr,npt->nrt", gains, *ends))
    return path


def measure(name, setting, channel, data, out):
    files = [out / f"{name}-{kind}.json" for kind in ("shipped", "tuned")]
    if not files[-1].exists():
        run = stjscc.train(
            None, setting, data, (9, 17), channel=channel, weights="shipped", steps=STEPS,
            batch_size=BATCH_SIZE, learning_rate=LEARNING_RATE, compile=True, out=out / name,
            resume=True,
        )  # fmt: skip
        for model, file in zip((stjscc.load(), run.model), files, strict=True):
            options = {"split": "validation", "limit": IMAGES, "structural": False}
            stjscc.evaluate(model, setting, data, SNRS, channel=channel, **options).save(file)
    results = [Result.load(file) for file in files]
    print(f"{name:12}", *(f"{db:.2f}" for r in results for db in r.curve.values()), flush=True)
    return results[-1]


if __name__ == "__main__":
    data, out = sys.argv[1], Path(sys.argv[2])
    out.mkdir(parents=True, exist_ok=True)
    cases = {
        "control": (Setting(), Channel()),
        "pilots": (Setting(), Channel(pilots=8)),
        "correlation": (Setting(), Channel(correlation=0.7)),
        "rician": (Setting(), Channel(rician_k_db=6)),
        "file": (Setting(), Channel(matrices=two_rays(out / "two-rays.npy"))),
        "awgn": (Setting("multiplexing", nt=1, nr=1), Channel(awgn=True)),
    }
    results = [measure(name, *case, data, out) for name, case in cases.items()]
    labels = [f"{setting}, {channel}" for setting, channel in cases.values()]
    curves.save(curves.plot(results, labels), out / "channels.png")
