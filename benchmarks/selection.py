"""How far `auto` falls short of the best scheme, for the shipped compact model.

    python benchmarks/selection.py DATA

It scores validation images on every link that has rival schemes, over several channels and SNRs.
"""

import sys
from itertools import product

import stjscc
from stjscc import Channel, Setting
from stjscc.training.data.splits import select
from stjscc.training.models.selection import rivals_on

IMAGES, SNRS = 128, (0, 6, 13, 20)
LINKS = [(2, 1, "1/8"), (2, 2, "1/8"), (2, 4, "1/8"), (3, 1, "1/8"), (3, 1, "5/24"), (3, 2, "1/8")]
CHANNELS = [
    Channel(), Channel(correlation=0.6), Channel(correlation=0.9), Channel(rician_k_db=3),
    Channel(rician_k_db=15), Channel(pilots=4), Channel(fading="fast"), Channel(csit=True),
]  # fmt: skip

if __name__ == "__main__":
    model, images = stjscc.load("shipped:compact"), select(sys.argv[1], "validation", IMAGES)
    for (nt, nr, ratio), channel in product(LINKS, CHANNELS):
        auto = Setting("auto", nt, nr, ratio)
        curves = {
            each: stjscc.evaluate(
                model, each, images, SNRS, channel=channel, structural=False
            ).curve
            for each in rivals_on(model, auto, channel)
        }
        picked = {snr: curves[stjscc.choose(model, auto, snr, channel)][snr] for snr in SNRS}
        losses = [max(curve[snr] for curve in curves.values()) - picked[snr] for snr in SNRS]
        print(f"{auto!s:26}{channel!s:20}", *(f"{loss:.2f}" for loss in losses), flush=True)
