"""`stjscc schemes` and `stjscc join`."""

from pathlib import Path

from . import terminal
from .options import OwnClass, open_model
from .outputs import FIGURE, WEIGHTS, check_outputs


def schemes(
    *, weights: Path | None = None, model: OwnClass = None, out: Path = Path("schemes.png")
) -> None:
    """Draw the map of which scheme wins where, which is what --scheme auto goes by.

    Args:
        weights: A run folder or a weights file. [default: the shipped model]
        out: The picture: .png, .pdf or .svg.
    """
    check_outputs([(out, FIGURE)])

    from ..figures import curves, selection

    curves.save(selection.scheme_map(open_model(weights, "cpu", model)), out)
    terminal.out.print(str(out))


def join(
    runs: list[Path],
    /,
    *,
    out: Path,
    data: str = "bundled",
    limit: int = 1000,
    small: bool = False,
    device: str | None = None,
) -> None:
    """Write compact models that were trained for different settings as one weights file.

    Args:
        runs: Run folders, weights files or shipped. Of two for one setting, the later counts.
        out: The new .safetensors file.
        data: On whose validation images the schemes are compared, for --scheme auto.
        limit: Use only the first so many of them.
        small: Store hidden matrices in 8 bits and the rest in 16, in a third of the bytes.
        device: cpu, cuda or cuda:N. [default: cuda if there is one]
    """
    check_outputs([(out, WEIGHTS)])

    from ..loop.join import join as run_join

    with terminal.Bar() as bar:
        progress = bar.counting("Comparing schemes")
        run_join(runs, out, data, limit=limit, small=small, device=device, progress=progress)
    terminal.out.print(f"Weights: {out}")
