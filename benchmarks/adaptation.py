"""Check the forecast that chooses modulation and rate against the full chain.

    python benchmarks/adaptation.py DATA SIDE DRAWS

The choice and its four neighbours are sent, on square crops of the data's validation images.
"""

import sys

import torch

import stjscc
from stjscc import Channel, Setting
from stjscc.training.baselines.adaptation import Adaptation, Choice, room, symbol_snrs
from stjscc.training.baselines.codecs import get_codec
from stjscc.training.baselines.outage import Outage
from stjscc.training.baselines.transceiver import Transceiver
from stjscc.training.data.splits import Images, load_prior
from stjscc.training.data.validation import load_validation
from stjscc.training.digital import MCS
from stjscc.training.digital.forecast import arrival_probability, effective_snr_db

LINKS = [
    (Setting("multiplexing", 1, 1), Channel(awgn=True), 10),
    (Setting("alamouti"), Channel(), 13),
    (Setting("multiplexing"), Channel(), 13),
    (Setting("alamouti"), Channel(pilots=4), 13),
    (Setting("golden"), Channel(fading="fast"), 13),
    (Setting("multiplexing", 4, 2, streams=2), Channel(csit=True), 6),
    (Setting("multiplexing"), Channel(fading="tdl-c", delay_spread_ns=300, speed_kmh=30), 13),
]


def main(data, side, draws):
    like = Images("none", "all", torch.zeros(1, 3, side, side, dtype=torch.uint8))
    images, outage = load_validation(like, data), Outage(load_prior(like, data))
    codec, size = get_codec("hevc"), (side, side)
    adaptation = Adaptation(codec, images, outage)
    for setting, channel, snr in LINKS:
        best = adaptation.best([Choice(setting, mcs) for mcs in MCS], snr, channel, size)
        index, points = MCS.index(best.mcs), {}
        for mcs in MCS[index - 2 : index + 3]:
            model = Transceiver("digital", codec, outage, lambda s, _, mcs=mcs: Choice(s, mcs))
            points[mcs] = stjscc.evaluate(
                model, setting, images, snr, channel=channel, draws=draws, structural=False
            ).points[0]
        effective = effective_snr_db(
            symbol_snrs(setting, channel, snr, size), best.mcs.bits_per_symbol
        )
        forecast = 1 - arrival_probability(best.mcs, room(best, size), effective).mean()
        ours, top = points[best.mcs], max(point.psnr_db for point in points.values())
        print(
            f"{setting}, {channel}, {snr} dB: {best.mcs}, lost {ours.outage_rate:.1%} (forecast "
            f"{forecast:.1%}), {ours.psnr_db:.2f} dB, {top - ours.psnr_db:.2f} under the best",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
