"""Weights files: safetensors, with a header that says how to rebuild the model."""

import hashlib
import inspect
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, overload

import msgspec
import safetensors.torch
import torch
from msgspec import UNSET, Struct, UnsetType
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from ..formats.atomic import StrPath, write_bytes
from ..formats.versioned import read_json, validate, versions
from ..link.records import ChannelRecord, RangeRecord, SettingRecord
from ..link.snr import snr_range
from .base import BuiltInModel
from .card import CIFAR_MEAN, Colour, ModelCard, card_of, set_card
from .compact.any_link import ENVELOPE
from .compact.model import CompactModel
from .compact_1.model import FirstCompactModel
from .paper import PaperModel
from .photo.model import PhotoModel
from .rounding import restored, rounded
from .shipped import ShippedModel

FORMAT = 2
FILE_NAME = "weights.safetensors"
SHIPPED = {
    f"shipped:{name}": Path(__file__).parent / folder / "shipped.safetensors"
    for name, folder in (("compact", "compact_1"), ("photo", "photo"), ("any-link", "compact"))
}
MODELS: dict[str, type[BuiltInModel]] = {
    model.name: model for model in (CompactModel, FirstCompactModel, PaperModel, PhotoModel)
}


class HeadRecord(SettingRecord, kw_only=True):
    """A setting that a model has layers for."""

    trunk: int = 0


class Architecture(Struct, forbid_unknown_fields=True):
    """What it takes to build a model again or, for a user's own, its class's name."""

    name: str = "compact"
    settings: list[HeadRecord] = []
    options: dict[str, int] = {}
    own_class: str | UnsetType = msgspec.field(default=UNSET, name="class")

    @classmethod
    def of(cls, model: nn.Module) -> "Architecture":
        """Describe a model."""
        if not (
            isinstance(model, BuiltInModel) and type(model) in (*MODELS.values(), ShippedModel)
        ):
            return cls("custom", own_class=type(model).__qualname__)
        heads = [HeadRecord.of(each, trunk=model.trunk_of(each)) for each in model.settings]
        return cls(model.name, heads, model.options)

    def build(self, kind: type[BuiltInModel] | None = None) -> BuiltInModel:
        """Return that model with fresh weights, as its own class or as a subclass."""
        if self.name == "custom":
            raise ValueError(
                f"this run belongs to a model of your own, {self.own_class}. "
                "Pass one to stjscc.load or stjscc.train as `model`, or name its class with "
                "--model package.module:Class."
            )
        if self.name not in MODELS:
            raise ValueError(f"unknown model {self.name!r}. Choose from: {', '.join(MODELS)}.")
        known = list(inspect.signature(MODELS[self.name]).parameters)[1:]
        if unknown := self.options.keys() - known:
            raise ValueError(
                f"unknown option {min(unknown)!r}. {self.name} has: {', '.join(known)}."
            )
        return (kind or MODELS[self.name])(
            {h.setting: h.trunk for h in self.settings}, **self.options
        )


def upgrade(stored: dict[str, Any]) -> None:
    """Bring a header or a run's configuration from format 1, whose compact model was another."""
    if isinstance(model := stored.get("model"), dict) and model.get("name", "compact") == "compact":
        model["name"] = FirstCompactModel.name


class _CurveRecord(SettingRecord, kw_only=True):
    snr_db: list[float]
    psnr_db: list[float]

    def __post_init__(self) -> None:
        super().__post_init__()
        if not len(self.snr_db) == len(self.psnr_db) > 0:
            raise ValueError("a curve needs a PSNR for each SNR")


class _Header(Struct):
    model: Architecture
    trained_for: list[RangeRecord]
    validated: list[_CurveRecord]
    channel: ChannelRecord | None = None
    data: list[str] = []
    mean_colour: Colour = CIFAR_MEAN
    any_link: bool = False
    specialised: list[SettingRecord] = []

    def card(self, blank: ModelCard) -> ModelCard:
        curves = {c.setting: dict(zip(c.snr_db, c.psnr_db, strict=True)) for c in self.validated}
        coverage = {each.setting: snr_range(each.snr_db) for each in self.trained_for}
        return replace(
            blank,
            trained_for=coverage,
            validated=curves,
            channel=self.channel,
            data=self.data,
            mean_colour=self.mean_colour,
            envelope=ENVELOPE if self.any_link else blank.envelope,
            specialised=tuple(each.setting for each in self.specialised),
        )


def save(model: nn.Module, path: StrPath, *, small: bool = False, **notes: object) -> None:
    """Write a model's weights, its card, and `notes` on where they come from."""
    card = card_of(model)
    header = _Header(
        Architecture.of(model),
        [RangeRecord.of(each, snr_db=list(snrs)) for each, snrs in card.trained_for.items()],
        [_CurveRecord.of(s, snr_db=[*c], psnr_db=[*c.values()]) for s, c in card.validated.items()],
        card.channel,
        card.data,
        card.mean_colour,
        any_link=card.envelope == ENVELOPE,
        specialised=[SettingRecord.of(each) for each in card.specialised],
    )
    stored = {"format": FORMAT} | msgspec.to_builtins(header) | {"versions": versions()} | notes
    tensors = {  # copies, since safetensors takes neither tied nor channels-last weights
        name: tensor.to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, tensor in (rounded(model) if small else model.state_dict()).items()
    }
    metadata = {"stjscc": msgspec.json.encode(stored).decode()}
    write_bytes(path, safetensors.torch.save(tensors, metadata))


def fingerprint(model: nn.Module) -> str:
    """Return a short text that tells these weights from any others."""
    digest = hashlib.sha256()
    for _, tensor in sorted(model.state_dict().items()):
        digest.update(tensor.float().cpu().numpy().tobytes())
    return digest.hexdigest()[:16]


def resolve(path: StrPath | None) -> str:
    """Return how files record weights: by a shipped name, or by their absolute path."""
    if path is None or (str(path) in ("shipped", *SHIPPED) and not Path(path).exists()):
        return str(path or "shipped")
    return str(Path(path).expanduser().resolve())


def locate(path: StrPath | None) -> Path:
    """Return the file that a run folder, a file or a shipped name stands for."""
    name = resolve(path)
    if path is None or not Path(name).is_absolute():
        return SHIPPED.get(name, SHIPPED["shipped:compact"])
    path = Path(path).expanduser()
    return path / FILE_NAME if path.is_dir() else path


def read(path: Path) -> tuple[_Header, dict[str, Tensor]]:
    """Return a weights file's header and tensors."""
    if not path.is_file():
        raise FileNotFoundError(f"no weights at {path}.")
    try:
        with safe_open(path, "pt") as file:
            text = (file.metadata() or {})["stjscc"]
            # Copies, since Windows cannot replace a file that is still mapped.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, KeyError):
        raise ValueError(f"{path} is damaged, or is not a stjscc weights file.") from None
    header = validate(
        path, read_json(path, FORMAT, text, upgrade), _Header, "a stjscc weights file"
    )
    return header, tensors


@overload
def load(path: StrPath | None = None) -> BuiltInModel: ...
@overload
def load[M: nn.Module](path: StrPath, model: M) -> M: ...
def load(path: StrPath | None = None, model: nn.Module | None = None) -> nn.Module:
    """Open weights, ready for inference. No code in the file is ever run.

    Args:
        path: A run folder, a weights file, `"shipped:any-link"`, `"shipped:compact"` or
            `"shipped:photo"`. The default, `"shipped"`, takes each picture to the one of the last
            two that suits its size.
        model: For weights of your own class, an instance to load them into.
    """
    file, is_both = locate(path), resolve(path) == "shipped"
    header, tensors = read(file)
    if model is None:
        with torch.random.fork_rng(devices=[]):  # the fresh weights must not use up random numbers
            model = header.model.build(ShippedModel if is_both else None)
        if isinstance(model, ShippedModel):
            model.load_photo_model = _Deferred(SHIPPED["shipped:photo"])
    try:
        model.load_state_dict(restored(tensors))
    except RuntimeError as error:
        cause = " ".join(str(error).splitlines()[1:2]).strip()[:160]
        raise ValueError(f"the tensors in {file} do not fit the model. {cause}") from None
    set_card(model, header.card(card_of(model)))
    return model.eval()


class _Deferred:
    """Loads weights when it is first called."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def model(self) -> BuiltInModel:
        return load(self.path)

    def __call__(self) -> BuiltInModel:
        return self.model
