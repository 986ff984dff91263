"""The manual's tables of picture quality, for the shipped weights.

    python benchmarks/quality.py TABLE DATA [SPLIT [IMAGES [DRAWS]]]

It prints a row of mean PSNR for each link, and uses a GPU if there is one.
"""

import sys
from fractions import Fraction

import stjscc
from stjscc import Channel, Setting
from stjscc.training.data.splits import select
from stjscc.training.hardware import pick_device

AWGN, FAST, CSIT, RAYLEIGH = (
    Channel(awgn=True),
    Channel(fading="fast"),
    Channel(csit=True),
    Channel(),
)
SCHEMES = Setting("alamouti"), Setting("multiplexing")
ARRAYS = (1, 1), (2, 1), (2, 2), (2, 4), (3, 2), (4, 2), (4, 4), (4, 8), (8, 4), (8, 8)


def single(ratio="1/8"):
    return Setting("multiplexing", 1, 1, ratio)


# A row is a setting, a channel, its SNRs, and any other options of `evaluate`.
TABLES = {
    "ratios": [(single(Fraction(1, n)), AWGN, 10, {}) for n in (96, 48, 24, 16, 12, 8, 4, 2)],
    "fading": [(Setting("auto"), RAYLEIGH, snr, {}) for snr in (9, 13, 17)],
    "cliff": [
        *((Setting("auto"), RAYLEIGH, snr, {"assumed_snr_db": 13}) for snr in (0, 6)),
        (single(), RAYLEIGH, 10, {}),
    ],
    "fast": [(scheme, channel, 13, {}) for scheme in SCHEMES for channel in (RAYLEIGH, FAST)],
    "csit": [(Setting("auto", nt), each, 13, {}) for nt in (2, 4) for each in (RAYLEIGH, CSIT)],
    "arrays": [(Setting("auto", nt, nr), RAYLEIGH, 13, {}) for nt, nr in ARRAYS],
}  # fmt: skip


def measure(model, images, draws, setting, channel, snrs, options):
    result = stjscc.evaluate(
        model, setting, images, snrs, channel=channel, draws=draws, structural=False, **options
    )
    cells = (
        f"{p.snr_db:g} dB: {p.psnr_db:.2f} (5% {p.psnr_p5_db:.2f}, lost {p.outage_rate or 0:.1%})"
        for p in result.points
    )
    print(result.label, *cells, *result.details.get("schemes", ()), sep=" | ", flush=True)
    return result


def main(table, data, split="test", limit=None, draws=1):
    model, images = stjscc.load().to(pick_device(None)), select(data, split, limit and int(limit))
    for row in TABLES[table]:
        measure(model, images, int(draws), *row)


if __name__ == "__main__":
    main(*sys.argv[1:])
