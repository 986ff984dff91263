"""The physical layer in NumPy: float64, one channel draw at a time, written to be read.

Equation numbers are those of Bian, Shao, Wu and Gündüz, "Space-Time Design for Deep Joint
Source Channel Coding of Images over MIMO Channels" (SPAWC 2023). Read in this order:

1. `symbols`      complex symbols as pairs of real numbers, and their power, (3)
2. `codes`        what a space-time code is: two arrays
3. `designs`      Alamouti, the other orthogonal designs and multiplexing, (6) and (9)
4. `transmitter`  from symbols to antennas, (4)
5. `channel`      fading, noise, SNR and capacity, (1), (2) and (19)
6. `paper`        the paper's receivers, one for each scheme, (7), (8) and (14) to (17)
7. `receiver`     one receiver for every code, to which all of those reduce

Four more go beyond the paper, in any order:

- `fading`        correlated antennas, and a line of sight
- `pilots`        a receiver that has to estimate H
- `precoding`     a transmitter that knows H
- `learned`       codes at any rate between diversity and multiplexing

The whole link, at an SNR so high that the symbols arrive intact:

>>> import numpy as np
>>> rng = np.random.default_rng(0)
>>> code = get_code("alamouti", nt=2)
>>> z = normalize_power(np.array([1 + 1j, 2, -1j, 3]))
>>> S = encode(code, z)
>>> H = draw_channel(1, code.nt, rng)
>>> Y = apply_channel(S, H, 80.0, draw_noise((1, 4), rng))
>>> z_hat, error_var = equalize(code, Y, H, 80.0)
>>> np.allclose(z_hat, z, atol=0.01)
True
"""

from . import paper
from .channel import antenna_power, apply_channel, capacity, draw_channel, draw_noise
from .codes import Code
from .designs import SCHEMES, get_code
from .fading import add_line_of_sight, correlate
from .learned import LEARNED, code_from_columns, starting_code
from .pilots import absorb_error, estimate_channel, pilot_matrix
from .precoding import beams, mmse_powers, water_filling
from .receiver import combine, effective_channel, equalize, error_covariance
from .symbols import normalize_power, to_reals, to_symbols
from .transmitter import encode

__all__ = [
    "LEARNED",
    "SCHEMES",
    "Code",
    "absorb_error",
    "add_line_of_sight",
    "antenna_power",
    "apply_channel",
    "beams",
    "capacity",
    "code_from_columns",
    "combine",
    "correlate",
    "draw_channel",
    "draw_noise",
    "effective_channel",
    "encode",
    "equalize",
    "error_covariance",
    "estimate_channel",
    "get_code",
    "mmse_powers",
    "normalize_power",
    "paper",
    "pilot_matrix",
    "starting_code",
    "to_reals",
    "to_symbols",
    "water_filling",
]
