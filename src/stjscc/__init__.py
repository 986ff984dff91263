"""Deep joint source-channel coding of images over MIMO fading channels.

`stjscc.reference` is the physical layer in NumPy, and `stjscc.fast` the same in torch. The names
here train and score networks on top of it. They load on first use, so that the reference and
the command line's help start without torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from . import fast as fast
    from . import reference as reference
    from .training.baselines.digital import digital_baseline as digital_baseline
    from .training.baselines.linear import linear_baseline as linear_baseline
    from .training.baselines.separation import separation_bound as separation_bound
    from .training.data.splits import load_split as load_split
    from .training.evaluation.evaluate import evaluate as evaluate
    from .training.evaluation.result import Result as Result
    from .training.figures.curves import plot as plot
    from .training.link.channel import Channel as Channel
    from .training.link.draws import SeededDraws as SeededDraws
    from .training.link.setting import Setting as Setting
    from .training.link.simulate import Link as Link
    from .training.link.simulate import simulate as simulate
    from .training.loop.batches import loader as loader
    from .training.loop.join import join as join
    from .training.loop.train import train as train
    from .training.models.compact.model import CompactModel as CompactModel
    from .training.models.paper import PaperModel as PaperModel
    from .training.models.photo.model import PhotoModel as PhotoModel
    from .training.models.selection import choose as choose
    from .training.models.weights import load as load
    from .training.reproduce.literature import published as published
    from .training.sending.send import send as send

__version__ = "0.1.0"

_HOMES = {
    "Channel": "link.channel",
    "CompactModel": "models.compact.model",
    "Link": "link.simulate",
    "PaperModel": "models.paper",
    "PhotoModel": "models.photo.model",
    "Result": "evaluation.result",
    "SeededDraws": "link.draws",
    "Setting": "link.setting",
    "choose": "models.selection",
    "join": "loop.join",
    "evaluate": "evaluation.evaluate",
    "digital_baseline": "baselines.digital",
    "linear_baseline": "baselines.linear",
    "separation_bound": "baselines.separation",
    "load": "models.weights",
    "load_split": "data.splits",
    "loader": "loop.batches",
    "plot": "figures.curves",
    "published": "reproduce.literature",
    "send": "sending.send",
    "simulate": "link.simulate",
    "train": "loop.train",
}

if not TYPE_CHECKING:
    __all__ = ["fast", "reference", *_HOMES]

    def __getattr__(name: str) -> object:
        if name in ("fast", "reference"):
            return import_module(f".{name}", __name__)
        if name in _HOMES:
            return getattr(import_module(f".training.{_HOMES[name]}", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
