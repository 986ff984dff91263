"""Channel state information: what each end knows of H."""

from typing import Protocol

from torch import Tensor

from ... import fast
from ...fast.channel import SNR
from .draws import Draws
from .fading import Fading
from .setting import Setting


class TransmitterCSI(Protocol):
    """What the transmitter does with what it knows."""

    def precode(self, S: Tensor, H: Tensor, snr_db: SNR) -> Tensor:
        """Return the channel that S meets: H times a precoder that keeps its power."""


class OpenLoop(TransmitterCSI):
    """The transmitter knows nothing of the draw."""

    def precode(self, S: Tensor, H: Tensor, snr_db: SNR) -> Tensor:
        return H


class ReceiverCSI(Protocol):
    """How the receiver comes by H."""

    def overhead(self, setting: Setting, k: int) -> int:
        """Return the channel uses that this adds to k, or refuse the setting."""

    def observe(
        self, Y: Tensor, H: Tensor, snr_db: SNR, overhead: int, draws: Draws
    ) -> tuple[Tensor, Tensor]:
        """Return the Y and H that the receiver works with, for noise of unit variance."""


class Perfect(ReceiverCSI):
    """The receiver is given H."""

    def overhead(self, setting: Setting, k: int) -> int:
        return 0

    def observe(
        self, Y: Tensor, H: Tensor, snr_db: SNR, overhead: int, draws: Draws
    ) -> tuple[Tensor, Tensor]:
        return Y, H


class Pilots(ReceiverCSI):
    """The LMMSE estimate from orthogonal pilots, whose error counts as more noise."""

    def __init__(self, fading: Fading, *, count: int = 0, share: float = 0.0) -> None:
        self.fading, self.count, self.share = fading, count, share
        self._priors: dict[object, list[Tensor]] = {}

    def overhead(self, setting: Setting, k: int) -> int:
        if self.share:
            return max(setting.nt, round(self.share * k))
        if self.count < setting.nt:
            fast.pilot_matrix(setting.nt, self.count)  # which says why not
        return self.count

    def observe(
        self, Y: Tensor, H: Tensor, snr_db: SNR, overhead: int, draws: Draws
    ) -> tuple[Tensor, Tensor]:
        nr, nt = H.shape[-2:]
        if (key := (H.device, nr, nt)) not in self._priors:
            self._priors[key] = [moment.to(H.device) for moment in self.fading.moments(nr, nt)]
        X = fast.pilot_matrix(nt, overhead, dtype=H.dtype, device=H.device)
        heard = fast.apply_channel(X, H, snr_db, draws.pilot_noise(nr, overhead).to(H))
        H_hat, error_var = fast.estimate_channel(heard, X, snr_db, *self._priors[key])
        return fast.absorb_error(Y, H_hat, error_var, snr_db)
