"""A space-time code whose dispersion matrices are parameters."""

import torch
from torch import Tensor, nn

from ..reference import LEARNED, Code, code_from_columns


class LearnedCode(nn.Module):
    """A code to train with a network, wherever `fast` takes a code.

    Its blocks are its parameter's columns made orthogonal, so that it keeps each image's power
    exactly, whatever the optimiser does.

    >>> from stjscc.reference import get_code
    >>> code = LearnedCode(get_code("golden"))
    >>> code.frozen()
    Code('learned', nt=2, m=4, slots=2)
    """

    name, is_orthogonal = LEARNED, False

    def __init__(self, start: Code) -> None:
        super().__init__()
        self.m, self.nt, self.slots, self.rate = start.m, start.nt, start.slots, start.rate
        self.streams = start.nt
        self.columns = nn.Parameter(torch.tensor(start.table[::2]).view(-1, 2 * start.m))

    @property
    def table(self) -> Tensor:
        """The blocks as in `reference.Code.table`, in float64."""
        W = self.columns.double()
        factor = torch.linalg.cholesky_ex(W.mT @ W, upper=True).L
        Q = torch.linalg.solve_triangular(factor, W, upper=True, left=False)
        samples = (Q * (W.shape[0] / W.shape[1]) ** 0.5).unflatten(0, (self.nt, self.slots, 2))
        turned = torch.stack([-samples[:, :, 1], samples[:, :, 0]], 2)
        return torch.stack([samples, turned], 1).reshape(2 * self.nt, -1)

    def frozen(self, name: str = LEARNED) -> Code:
        """Return the code as it is now. Give it a name of its own to use it in a `Setting`."""
        return code_from_columns(name, self.columns.detach().cpu().double().numpy(), self.nt)

    def extra_repr(self) -> str:
        return f"nt={self.nt}, m={self.m}, slots={self.slots}"


AnyCode = Code | LearnedCode
