"""Users' wideband files, as their tools save them, and users' functions."""

from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import Probe, gaussian
from scipy.io import savemat
from torch.testing import assert_close

import stjscc
from stjscc import Channel, Setting, reference

SETTING = Setting("multiplexing", nt=3, nr=2)
DEEPMIMO = "n,nr,nt,g"


@pytest.fixture
def users():
    """(users, Nr, Nt, subcarriers), with gains 30 dB apart and two blocked users."""
    rng = np.random.default_rng(0)
    H = gaussian(rng, 8, 2, 3, 2) @ np.exp(-2j * np.pi * np.outer([0, 0.02], range(50)))
    H *= 1e-6 * np.array([1, 0, 0.03, 0.5, 0, 1, 0.1, 0.3])[:, None, None, None]
    np.save("users.npy", H)
    return H


def save_v73(path, H):
    h5py = pytest.importorskip("h5py")
    with h5py.File(path, "w", userblock_size=512) as file:
        file["H"] = np.rec.fromarrays([H.real.T, H.imag.T], names="real,imag")
    with Path(path).open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


@pytest.mark.parametrize(
    ("name", "save", "options"),
    [
        ("a.npy", lambda p, H: np.save(p, np.moveaxis(H, 3, 1)), {}),
        ("a.npz", lambda p, H: np.savez_compressed(p, H=H, at=np.eye(3)), {"axes": DEEPMIMO}),
        ("a.npz", lambda p, H: np.savez(p, up=H.conj(), H=H), {"axes": DEEPMIMO, "variable": "H"}),
        (
            "A.MAT",
            lambda p, H: savemat(
                p, {"H": np.moveaxis(H, 0, 3), "fc": 3.5, "by": "me"}, appendmat=False
            ),
            {"axes": "Nr, Nt, G, N"},
        ),
        ("a.mat", save_v73, {"axes": DEEPMIMO}),
    ],
)
def test_every_form_gives_the_same_channels(name, save, options, users):
    save(name, users)
    expected = np.moveaxis(users, 3, 1) / np.mean(abs(users) ** 2) ** 0.5
    np.testing.assert_allclose(Channel(matrices=name, **options).file.values, expected, rtol=1e-5)


def test_blocked_users_are_counted_and_the_scaling_is_the_users_choice(users):
    def powers(**options):
        probe = Probe().over(Channel(matrices="users.npy", axes=DEEPMIMO, **options), SETTING)
        assert probe.errors.isfinite().all()
        assert probe.result.channel["blocked"] == 2
        return probe.H.abs().square().mean((1, 2, 3)), probe.result.label

    kept, label = powers()
    assert "2 blocked (kept as outages)" in label
    assert 10 < (kept == 0).sum() < 40
    heard, label = powers(skip_blocked=True)
    assert "2 blocked (left out)" in label
    assert heard.max() > 300 * heard.min() > 0
    assert_close(powers(skip_blocked=True, scaling="draw")[0], torch.ones(100))


def test_pilots_are_interpolated_by_the_files_own_covariance(users):
    options = {"matrices": "users.npy", "axes": DEEPMIMO, "scaling": "draw", "skip_blocked": True}
    known, two_sites, one_site = (
        Probe().over(Channel(**options, pilots=n), SETTING, 80).H for n in (None, 6, 3)
    )
    assert_close(two_sites / two_sites.norm(), known / known.norm(), rtol=0, atol=1e-5)
    assert (one_site / one_site.norm() - known / known.norm()).norm() > 0.3


@pytest.mark.parametrize("csit", [False, True])
def test_equal_matrices_give_the_flat_result(csit, cifar):
    H = gaussian(np.random.default_rng(0), 9, 2, 3)
    np.save("flat.npy", H)
    np.save("wide.npy", np.repeat(H[:, None], 8, 1))
    channels = [Channel(matrices=name, csit=csit) for name in ("flat.npy", "wide.npy")]
    flat, wide = (Probe().over(channel, SETTING, images=10) for channel in channels)
    assert wide.H.shape == (10, 8, 2, 3)
    assert_close(wide.errors, flat.errors, rtol=1e-3, atol=1e-4)
    bounds = [
        stjscc.separation_bound(SETTING, cifar, 5, channel=c, limit=1, draws=9) for c in channels
    ]
    assert bounds[0].curve == bounds[1].curve


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (np.ones((5, 2, 2, 64)), {}, r"\(N, G, 2, 2\). .* --channel-axes n,nr,nt,g"),
        (np.ones((5, 2, 2, 2)), {}, "in more than one order"),
        (np.ones((5, 2, 4, 64)), {"axes": DEEPMIMO}, "needs nr=2 and nt=2"),
        (np.ones((5, 2, 2)), {"axes": DEEPMIMO}, "with the axes n,nr,nt,g"),
        (np.ones((5, 1, 2, 1, 2, 14, 64)), {}, r"shape \(N, G, Nr, Nt\)"),
        (np.full((5, 3, 2, 2), np.nan), {}, "NaN"),
        (np.zeros((5, 3, 2, 2)), {"skip_blocked": True}, "mean power of 0"),
        (np.ones((5, 3, 2, 2)), {"axes": "n,k,nr,nt"}, "such as n,nr,nt,g"),
        (np.ones((5, 3, 2, 2)), {"fading": "fast"}, "takes no fast fading"),
        (np.ones((5, 3, 2, 2)), {"variable": "G"}, r"holds H \(5, 3, 2, 2\)"),
        (np.full((5, 3, 2, 2), None), {}, "not a .npz file of numbers"),
    ],
)
def test_a_wrong_file_is_refused_with_the_cause(content, options, message):
    np.savez("bad.npz", H=content)
    with pytest.raises(ValueError, match=message):
        Channel(matrices="bad.npz", **options).check(Setting())


@pytest.mark.parametrize("name", ["a.npz", "a.mat", "b.mat"])
@pytest.mark.parametrize("share", [0, 0.02, 0.9])
def test_a_file_that_was_cut_short_is_named(name, share, users):
    np.savez("a.npz", H=users)
    savemat("a.mat", {"H": users})
    save_v73("b.mat", users)
    content = Path(name).read_bytes()
    Path(name).write_bytes(content[: int(share * len(content))])
    with pytest.raises(ValueError, match=name):
        Channel(matrices=name, axes=DEEPMIMO).check(SETTING)


def test_a_function_is_drawn_from_by_seed():
    def two_subcarriers(nr, nt, generator):
        return torch.tensor(reference.draw_noise((2, nr, nt), generator))

    first, again, other = (
        Probe().over(Channel(fading=two_subcarriers), SETTING, seed=n) for n in (0, 0, 1)
    )
    assert first.H.shape == (100, 2, 2, 3)
    assert torch.equal(first.H, again.H)
    assert not torch.equal(first.H, other.H)
    assert first.result.channel == {"fading": "function two_subcarriers"}
    with pytest.raises(ValueError, match="no file holds the function two_subcarriers"):
        Channel(**first.result.channel).check(SETTING)
    flat = Probe().over(Channel(fading=reference.draw_channel, pilots=6), Setting(), 5, images=400)
    assert flat.H.shape == (400, 2, 2)
    assert float(flat.errors.mean() / flat.error_var.mean()) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda nr, nt, rng: np.ones((nt, nr)), r"\(Nr, Nt\) = \(2, 3\).*not float64 \(3, 2\)"),
        (lambda nr, nt, rng: None, "must return numbers"),
        (lambda nr, nt, rng: np.full((nr, nt), np.inf), "NaN or infinite"),
        (lambda nr, nt, rng: np.ones((rng.integers(1, 9), nr, nt)), "keep to one shape"),
        (lambda: np.ones((2, 3)), r"must take \(nr, nt, generator\)"),
    ],
)
def test_a_wrong_function_is_refused_with_the_cause(function, message):
    with pytest.raises(ValueError, match=message):
        Probe().over(Channel(fading=function), SETTING)
