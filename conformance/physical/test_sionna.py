"""Sionna's `lmmse_equalizer` removes the estimate's bias, so (17) is its `lmmse_matrix`."""

import numpy as np
import pytest
import torch
from helpers import MULTIPLEXING, for_codes, gaussian

from stjscc import reference

mimo = pytest.importorskip("sionna.phy.mimo")  # which CUDA images lack


@for_codes(MULTIPLEXING)
@pytest.mark.parametrize("nr", [1, 2, 4, 8])
@pytest.mark.parametrize("snr_db", [-10, 13, 40])
def test_mmse_equals_sionnas(code, nr, snr_db):
    rng = np.random.default_rng(nr)
    H, Y = gaussian(rng, nr, code.nt), gaussian(rng, nr, 6)
    gain = np.sqrt(10 ** (snr_db / 10) / code.nt) * H
    W = mimo.lmmse_matrix(torch.tensor(gain), precision="double").numpy()
    z_hat, error_var = reference.equalize(code, Y, H, snr_db)
    np.testing.assert_allclose(z_hat, (W @ Y).T.ravel())
    np.testing.assert_allclose(error_var, 1 - (W @ gain).diagonal().real)
