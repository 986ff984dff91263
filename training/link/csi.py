"""Channel state information at the receiver: H itself, or an estimate from pilots."""

from typing import NamedTuple, Protocol

from torch import Tensor

from ... import fast
from ...fast.channel import SNR
from .draws import Draws
from .fading import FastFading, FlatFading
from .setting import Setting


class ReceiverCSI(Protocol):
    """How the receiver comes by H."""

    def overhead(self, setting: Setting, k: int) -> int:
        """Return the channel uses that this adds to k, or refuse the setting."""

    def estimate(
        self, H: Tensor, setting: Setting, snr_db: SNR, k: int, draws: Draws
    ) -> tuple[Tensor, Tensor]:
        """Return H as it is known, for each image or block, and each image's error variance."""

    def observe(
        self, Y: Tensor, known: Tensor, error_var: Tensor, snr_db: SNR
    ) -> tuple[Tensor, Tensor]:
        """Return the Y and H that the receiver works with, in which the error counts as noise."""
        return fast.absorb_error(Y, known, error_var, snr_db)


class Perfect(ReceiverCSI):
    """The receiver is given H or, where it moves within a block, the block's mean."""

    def overhead(self, setting: Setting, k: int) -> int:
        return 0

    def estimate(
        self, H: Tensor, setting: Setting, snr_db: SNR, k: int, draws: Draws
    ) -> tuple[Tensor, Tensor]:
        return H.mean(2) if H.ndim == 5 else H, H.real.new_zeros(len(H))

    def observe(
        self, Y: Tensor, known: Tensor, error_var: Tensor, snr_db: SNR
    ) -> tuple[Tensor, Tensor]:
        return Y, known


class Budget(NamedTuple):
    """The pilots that were asked for: their number, or a share of the data's channel uses."""

    number: int = 0
    share: float = 0.0

    def uses(self, nt: int, k: int) -> int:
        """Return the pilots that go with k uses, or refuse too few for the antennas."""
        if self.share:
            return max(nt, round(self.share * k))
        if self.number < nt:
            fast.pilot_matrix(nt, self.number)  # which says why not
        return self.number


class Pilots(ReceiverCSI):
    """The LMMSE estimate of flat fading from orthogonal pilots."""

    def __init__(self, fading: FlatFading, budget: Budget) -> None:
        self.fading, self.budget = fading, budget
        self._priors: dict[object, list[Tensor]] = {}

    def overhead(self, setting: Setting, k: int) -> int:
        return self.budget.uses(setting.nt, k)

    def estimate(
        self, H: Tensor, setting: Setting, snr_db: SNR, k: int, draws: Draws
    ) -> tuple[Tensor, Tensor]:
        return self.from_noise(H, snr_db, draws.pilot_noise(setting.nr, self.overhead(setting, k)))

    def from_noise(self, H: Tensor, snr_db: SNR, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Send the pilots that some (..., Nr, N) noise is for, and estimate (..., Nr, Nt)."""
        nr, nt = H.shape[-2:]
        if (key := (H.device, nr, nt)) not in self._priors:
            self._priors[key] = [moment.to(H.device) for moment in self.fading.moments(nr, nt)]
        X = fast.pilot_matrix(nt, noise.shape[-1], dtype=H.dtype, device=H.device)
        heard = fast.apply_channel(X, H, snr_db, noise)
        return fast.estimate_channel(heard, X, snr_db, *self._priors[key])


class PilotsInEachFade(ReceiverCSI):
    """The same under fast fading, where each fade needs pilots of its own."""

    def __init__(self, fading: FastFading, budget: Budget) -> None:
        self.fading, self.pilots = fading, Pilots(fading.flat, budget)

    def overhead(self, setting: Setting, k: int) -> int:
        return self._each(setting, k) * -(-setting.blocks(k) // self.fading.coherence)

    def estimate(
        self, H: Tensor, setting: Setting, snr_db: SNR, k: int, draws: Draws
    ) -> tuple[Tensor, Tensor]:
        fades, each = H[:, :: self.fading.coherence], self._each(setting, k)
        noise = draws.pilot_noise(setting.nr, fades.shape[1] * each).unflatten(2, (-1, each))
        known, error_var = self.pilots.from_noise(fades, by_block(snr_db), noise.transpose(1, 2))
        return self.fading.hold(known, H.shape[1]), error_var[:, 0]

    def _each(self, setting: Setting, k: int) -> int:
        return self.pilots.overhead(setting, min(k, self.fading.coherence * setting.code.slots))


def by_block(snr_db: SNR) -> SNR:
    """Return each image's SNR for functions to which G is a second batch axis."""
    return snr_db[..., None] if isinstance(snr_db, Tensor) else snr_db
