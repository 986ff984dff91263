"""The physical layer in torch: batched, differentiable, and checked against `stjscc.reference`.

The functions have the reference's names and argument order, and any number of leading batch
axes, which broadcast. `snr_db` is a number or one value per batch entry.

    z (..., l)      S (..., Nt, k)      H (..., Nr, Nt)      Y (..., Nr, k)

An H with one axis more than Y is (..., G, Nr, Nt), and block j meets H[j mod G]. To the
functions that take H alone, G is a batch axis like any other.

Results keep the inputs' device and precision (complex64 or complex128), also under autocast.
Nothing but `beams` waits for the device, and the link compiles into one graph.
"""

from .channel import antenna_power, apply_channel, capacity, draw_channel, draw_noise
from .fading import add_line_of_sight, correlate
from .learned import LearnedCode
from .link import MIMOLink
from .pilots import absorb_error, estimate_channel, pilot_matrix
from .precoding import beams, mmse_powers, water_filling
from .receiver import combine, effective_channel, equalize, error_covariance
from .symbols import normalize_power, to_reals, to_symbols
from .transmitter import encode

__all__ = [
    "LearnedCode",
    "MIMOLink",
    "absorb_error",
    "add_line_of_sight",
    "antenna_power",
    "apply_channel",
    "beams",
    "capacity",
    "combine",
    "correlate",
    "draw_channel",
    "draw_noise",
    "effective_channel",
    "encode",
    "equalize",
    "error_covariance",
    "estimate_channel",
    "mmse_powers",
    "normalize_power",
    "pilot_matrix",
    "to_reals",
    "to_symbols",
    "water_filling",
]
