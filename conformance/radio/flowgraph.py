"""A flowgraph of GNU Radio's own file and channel blocks. It runs under GNU Radio's Python.

python flowgraph.py SNR_DB SENT... --heard HEARD...
"""

import argparse

import numpy as np
from gnuradio import blocks, channels, gr

parser = argparse.ArgumentParser()
parser.add_argument("snr_db", type=float)
parser.add_argument("sent", nargs="+")
parser.add_argument("--heard", nargs="+")
given = parser.parse_args()

rng, graph, connections = np.random.default_rng(0), gr.top_block(), []
noise_var = 10 ** (-1.2 - given.snr_db / 10) * 320 / 240  # at -12 dBFS, on 240 subcarriers of 320
for r, heard in enumerate(given.heard):
    antenna = blocks.add_cc()
    for t, sent in enumerate(given.sent):
        taps = (rng.normal(size=(17, 2)) @ [1, 1j]) * np.logspace(0, -0.5, 17)
        taps /= np.linalg.norm(taps) * np.sqrt(len(given.sent))
        source = blocks.file_source(gr.sizeof_gr_complex, sent)
        wait = blocks.delay(gr.sizeof_gr_complex, 54321)
        connections.append([source, wait, channels.channel_model(taps=taps), (antenna, t)])
    radio = channels.channel_model(np.sqrt(noise_var), 1.7 / 320, 1 + 20e-6, noise_seed=r + 1)
    sink = [blocks.file_sink(gr.sizeof_gr_complex, heard)]
    if heard.endswith(".ci16"):  # as UHD's programs write by default
        sink = [
            blocks.complex_to_interleaved_short(False, 2048),
            blocks.file_sink(gr.sizeof_short, heard),
        ]
    connections.append([antenna, radio, blocks.add_const_cc(0.05 + 0.05j), *sink])
for chain in connections:
    graph.connect(*chain)
graph.run()
