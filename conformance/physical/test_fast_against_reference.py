"""Hypothesis checks every function of `fast`, and its gradients, against the reference."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
from helpers import CODES, WIDENED, gaussian
from hypothesis import given
from hypothesis import strategies as st

from stjscc import fast, reference

ARGUMENTS = {
    "to_reals": ["z"],
    "to_symbols": ["x"],
    "normalize_power": ["z"],
    "encode": ["code", "z"],
    "antenna_power": ["snr_db", "nt"],
    "apply_channel": ["S", "H", "snr_db", "noise", "slots"],
    "capacity": ["H", "snr_db"],
    "effective_channel": ["code", "H"],
    "combine": ["code", "Y", "H"],
    "error_covariance": ["code", "H", "snr_db"],
    "equalize": ["code", "Y", "H", "snr_db"],
    "MIMOLink": ["code", "z", "snr_db", "H", "noise"],
}
PER_BLOCK = ("apply_channel", "effective_channel", "combine", "equalize", "MIMOLink")
CHANNELS = ("rayleigh", "ill-conditioned", "rank 1", "dead", "zero")
each_function = pytest.mark.parametrize("name", ARGUMENTS)


def fast_link(code, z, snr_db, H, noise):
    return fast.MIMOLink(code, H.shape[-2])(z, snr_db, H=H, noise=noise)


def reference_link(code, z, snr_db, H, noise):
    Y = reference.apply_channel(reference.encode(code, z), H, snr_db, noise, code.slots)
    return reference.equalize(code, Y, H, snr_db)


@dataclass
class Case:
    """Inputs in float64 that `dtype` holds exactly, so both sides get the same numbers."""

    code: reference.Code
    batch: tuple
    dtype: torch.dtype
    arrays: dict

    @property
    def constants(self):
        return {"code": self.code, "nt": self.code.nt, "slots": self.code.slots}

    def fast(self, name, device):
        """Return the outputs, and the input tensors by name."""
        inputs = {
            key: torch.tensor(a, device=device)
            .to(self.dtype if np.iscomplexobj(a) else self.dtype.to_real())
            .requires_grad_()
            for key, a in self.arrays.items()
            if key in ARGUMENTS[name]
        }
        values = inputs | self.constants
        function = fast_link if name == "MIMOLink" else getattr(fast, name)
        return as_tuple(function(*map(values.get, ARGUMENTS[name]))), inputs

    def reference(self, name, index, **changed):
        values = {key: a[index] for key, a in (self.arrays | changed).items()}
        values |= self.constants
        function = reference_link if name == "MIMOLink" else getattr(reference, name)
        return as_tuple(function(*map(values.get, ARGUMENTS[name])))


def as_tuple(outputs):
    return outputs if isinstance(outputs, tuple) else (outputs,)


@st.composite
def cases(draw, name, snrs=(-30, 80), channels=CHANNELS):
    code, nr = draw(st.sampled_from(CODES + WIDENED)), draw(st.integers(1, 8))
    batch = draw(st.sampled_from([(), (1,), (3,), (2, 3), (2, 1, 2)]))
    blocks = draw(st.sampled_from([1, 2, 5]))
    dtype = draw(st.sampled_from([torch.complex64, torch.complex128]))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))

    turns = draw(st.sampled_from([(), (), (), (1,), (2,), (5,), (7,)])) if name in PER_BLOCK else ()
    H, kind = gaussian(rng, *batch, *turns, nr, code.nt), draw(st.sampled_from(channels))
    if kind in ("ill-conditioned", "rank 1"):
        rest = 10.0 ** draw(st.integers(-8, -2)) if kind == "ill-conditioned" else 0
        H = H[..., :1] * gaussian(rng, *batch, *turns, 1, code.nt) + rest * H
    elif kind == "dead":
        H[..., 0] = 0
    elif kind == "zero":
        H *= 0
    snr_db = np.where(rng.random(batch) < 0.7, draw(st.floats(*snrs)), rng.uniform(*snrs, batch))
    k = blocks * code.slots
    arrays = {
        "x": rng.normal(size=(*batch, 2 * blocks)),
        "z": gaussian(rng, *batch, blocks * code.m),
        "S": gaussian(rng, *batch, code.nt, k),
        "noise": gaussian(rng, *batch, nr, k),
        "H": H,
        "snr_db": snr_db,
    }
    by_use = H.reshape(*batch, -1, nr, code.nt)
    by_use = by_use.take(np.arange(k) // code.slots, axis=-3, mode="wrap")
    signal = np.einsum("...krt,...tk->...rk", by_use, arrays["S"])
    arrays["Y"] = 10 ** (snr_db[..., None, None] / 20) * signal + arrays["noise"]
    if dtype == torch.complex64:
        for key, a in arrays.items():
            single = np.complex64 if np.iscomplexobj(a) else np.float32
            arrays[key] = a.astype(single).astype(a.dtype)
    return Case(code, batch, dtype, arrays)


def allowed_error(name, case, index, output, expected):
    """A bound from rounding analysis: some ulps of the sum's terms, and the solve's condition."""
    H, Y, z = (case.arrays[key][index] for key in ("H", "Y", "z"))
    P = 10 ** (case.arrays["snr_db"][index] / 10) / case.code.nt
    # Capacity knows no code: its system is that of H itself, as in multiplexing.
    code = reference.get_code("multiplexing", case.code.nt) if name == "capacity" else case.code
    gains = np.sqrt(P) * np.linalg.svd(reference.effective_channel(code, H), compute_uv=False)
    relative = 32 * torch.finfo(case.dtype).eps
    if name in ("capacity", "error_covariance", "equalize", "MIMOLink"):
        weakest = gains[..., -1] if gains.shape[-1] == 2 * code.m else 0
        relative += 32 * np.finfo(float).eps * np.max((1 + gains[..., 0] ** 2) / (1 + weakest**2))
    scale = np.max(np.abs(expected))
    if name in ("equalize", "MIMOLink") and output == 0:
        received = np.abs(Y).max() if name == "equalize" else gains.max() * np.abs(z).max() + 3
        scale = max(scale, np.max(gains / (1 + gains**2)) * received)
    elif name == "combine":
        scale = max(scale, np.abs(H).max() * np.abs(Y).max())
    elif name == "apply_channel":
        scale = max(scale, np.sqrt(P) * np.abs(H).max())
    elif name == "capacity":
        scale = max(scale, 1)
    return relative * scale


def test_every_function_is_checked():
    drawing = {"draw_channel", "draw_noise"}  # by their statistics, in test_link.py
    in_test_channels = {
        "correlate",
        "add_line_of_sight",
        "pilot_matrix",
        "estimate_channel",
        "absorb_error",
    }
    in_test_precoding = {"beams", "water_filling", "mmse_powers"}
    assert set(fast.__all__) == {
        *ARGUMENTS,
        *drawing,
        *in_test_channels,
        *in_test_precoding,
        "LearnedCode",
    }


@each_function
@given(data=st.data())
def test_values_match_and_gradients_are_finite(name, data, device):
    case = data.draw(cases(name))
    outputs, inputs = case.fast(name, device)
    for index in np.ndindex(case.batch):
        for n, (got, expected) in enumerate(zip(outputs, case.reference(name, index), strict=True)):
            assert got.shape == (*case.batch, *np.shape(expected))
            assert got.device.type == device
            if name != "antenna_power":
                assert got.dtype == (
                    case.dtype if np.iscomplexobj(expected) else case.dtype.to_real()
                )
            error = np.max(np.abs(got[index].detach().cpu().numpy() - expected))
            assert error <= allowed_error(name, case, index, n, expected), f"output {n} at {index}"
    total = sum(output.real.sum() for output in outputs)
    for key, gradient in zip(inputs, torch.autograd.grad(total, [*inputs.values()]), strict=True):
        assert gradient.isfinite().all(), key


@each_function
@given(data=st.data(), seed=st.integers(0, 99))
def test_gradients_are_the_slopes_of_the_reference(name, data, seed, device):
    """Autograd against central differences of the reference, along a random direction per input."""
    case = data.draw(cases(name, snrs=(-30, 30), channels=("rayleigh", "rank 1", "dead")))
    rng = np.random.default_rng(seed)
    outputs, inputs = case.fast(name, device)
    weights = [gaussian(rng, *output.shape) for output in outputs]
    pairs = zip(outputs, weights, strict=True)
    total = sum((output * torch.tensor(w, device=device)).real.sum() for output, w in pairs)

    def reference_total(**changed):
        return sum(
            np.sum(output * w[index]).real
            for index in np.ndindex(case.batch)
            for output, w in zip(case.reference(name, index, **changed), weights, strict=True)
        )

    size = sum(float(output.detach().abs().sum()) for output in outputs)
    tolerance = 1e-4 if case.dtype == torch.complex64 else 1e-6
    for key, gradient in zip(inputs, torch.autograd.grad(total, [*inputs.values()]), strict=True):
        at, direction = case.arrays[key], gaussian(rng, *gradient.shape)
        direction = direction if np.iscomplexobj(at) else direction.real
        ahead, behind = (reference_total(**{key: at + h * direction}) for h in (1e-6, -1e-6))
        gradient = gradient.resolve_conj().cpu().numpy()
        error = abs(np.vdot(gradient, direction).real - (ahead - behind) / 2e-6)
        assert error <= tolerance * (np.linalg.norm(gradient) + size + 1e-2), key
