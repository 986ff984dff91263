"""`stjscc.train`: from a few choices to a finished run folder."""

import logging
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import Dataset

from .. import hardware
from ..data.splits import Data, data_name, load_dataset, mean_colour
from ..evaluation.result import Result
from ..formats.atomic import StrPath
from ..link.channel import Channel
from ..link.setting import Setting
from ..link.snr import Snrs
from ..models import weights as weights_file
from ..models.card import card_of, label, set_card, shareable
from .config import Config
from .folder import RunFolder
from .losses import Loss
from .own import ModelClass, OwnOptimizer, OwnSchedule, Parts
from .plan import Request, Settings
from .processes import Processes
from .recipes import RECIPES
from .replay import obstacle
from .report import write_report
from .tensorboard import logging_to_tensorboard
from .trainer import Listener, Status, Trainer

logger = logging.getLogger(__name__)

# Below these budgets, compiling takes longer than it saves.
_COMPILE_FROM_MINUTES, _COMPILE_FROM_STEPS = 3, 1500


@dataclass(frozen=True)
class Run:
    """A finished run.

    Attributes:
        model: The model with its best weights, in evaluation mode.
        folder: The run folder.
        metrics: The rows of `metrics.jsonl`, one for each validation.
        validation: For each setting, the best weights' curve on validation images.
    """

    model: nn.Module
    folder: Path
    metrics: list[dict[str, float]]
    validation: list[Result]


def train(
    model: nn.Module | ModelClass | str | None = None,
    setting: Settings | None = None,
    data: Data | None = None,
    snr_db: Snrs | None = None,
    *,
    channel: Channel | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    out: StrPath | None = None,
    resume: bool = False,
    config: StrPath | None = None,
    weights: StrPath | None = None,
    photos: Data | None = None,
    turns: Mapping[Setting, int] | None = None,
    seed: int | None = None,
    width: int | None = None,
    recipe: str | None = None,
    loss: str | Loss | None = None,
    optimizer: OwnOptimizer | None = None,
    schedule: OwnSchedule | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    device: str | torch.device | None = None,
    bf16: bool | None = None,
    compile: bool | None = None,
    cuda_graph: bool = False,
    workers: int = 0,
    progress: Callable[[Status], None] | None = None,
    on_validation: Listener | None = None,
    tensorboard: bool = False,
) -> Run:
    """Train a model end to end through the channel, and write a run folder.

    Whatever is left out is taken from `config` or, when resuming, from the run. If torch's default
    process group is set up, every process in it must make this call, and they share each batch.

    Args:
        model: `"compact"` (the default), `"photo"`, `"paper"`, or any module with `transmit` and
            `receive`, which is moved to the device and trained in place. Or else its class,
            which is built under the seed, from the first setting if it takes one.
        setting: One setting, several to take in turn, or a mapping from each to its SNR range.
            By default the model's own, or Alamouti 2×2 at ratio 1/8. `auto` stands for
            multiplexing and the orthogonal designs.
        data: `"bundled"` (the default), `"cifar10"`, a path, a tensor of images, or a `Dataset`
            of equally large ones, which is read batch by batch. Its last tenth validates.
        snr_db: The range that each image's SNR is drawn from, 9 to 17 dB by default.
        channel: The fading, and any pilots. By default Rayleigh fading, known exactly.
        minutes: The budget in time, compiling and validating included. The default is 10 minutes
            for each setting, and for the paper's recipe no budget.
        steps: The budget in updates, which makes a run repeatable.
        out: The run folder, which must be new or empty. By default a new one under `runs/`.
        resume: Continue the run in `out` from its last save, or start it if there is none.
        config: A run's `config.json`, edited or not.
        weights: Fine-tune these: `"shipped"` (the compact model), `"shipped:photo"`, a run
            folder or a weights file. With a class as the model, they are loaded into it.
        photos: Data whose 128×128 crops take every seventh step. They teach the model to share
            power between the parts of a large image.
        turns: The steps that a setting gets in each round, where that is more than one.
        seed: Of the first weights, the order of the images and the channels; 0 by default.
        width: Of a model that is given by name.
        recipe: `"budget"`, `"any-link"` for a compact model that serves every link,
            `"specialist"` to fine-tune one for some settings, `"paper"` or `"photo"`. By default
            the last two for their models, and otherwise the first.
        loss: `"mse"`, `"log-mse"`, `"ms-ssim"`, or `f(sent, received)` with a value for each image
            or their mean. The weights with its lowest value on validation images are kept.
        optimizer: Torch's, or a function that makes one from the parameters.
        schedule: Torch's `LRScheduler`, or a function that makes one from an optimiser. It steps
            after each update, and `ReduceLROnPlateau` after each validation.
        batch_size: Over all processes. By default the recipe's.
        learning_rate: Adam's peak rate, which Muon's follows. By default the recipe's.
        device: By default CUDA if there is one.
        bf16: Whether the networks run in bfloat16. By default where the hardware has it.
        compile: Whether to compile the model's `repeated_layers()`. By default where it pays.
        cuda_graph: Whether to replay forward and backward passes as CUDA graphs. The model and
            the loss must not wait for the GPU, copy from the host, or change course with the step.
        workers: Processes that read a `Dataset` ahead. They do not change the outcome.
        progress: Called about twice a second, in the first process.
        on_validation: Called there with each new row of `metrics.jsonl`, once it is saved.
        tensorboard: Whether to log those rows to the run's folder `tensorboard` too.
    """
    if resume and out is None:
        raise ValueError("name the folder of the run to resume, with out.")
    own = Parts(loss, optimizer, schedule)
    request = Request(
        model, setting, snr_db, width, turns,
        fields={
            "data": None if data is None else data_name(data),
            "photos": None if photos is None else data_name(photos),
            "channel": channel and channel.arguments(), "weights": weights and str(weights),
            "recipe": recipe, "batch_size": batch_size, "learning_rate": learning_rate,
            "seed": seed, "minutes": minutes, "steps": steps, **own.names(),
        },
    )  # fmt: skip
    processes, where = Processes(), hardware.pick_device(device)
    if cuda_graph and (no_graph := obstacle(where, processes.size)):
        raise ValueError(no_graph)
    dtype = {None: hardware.fast_dtype(where), True: torch.bfloat16, False: torch.float32}[bf16]
    folder = RunFolder(Path(out or processes.on_first(RunFolder.new_name)).expanduser())

    with ExitStack() as stack:
        processes.on_first(lambda: stack.enter_context(folder.locked()))
        earlier = processes.on_first(lambda: folder.earlier_config(resume=resume))
        if resume and not earlier:
            logger.warning("There is no run in %s to resume. Starting a new one.", folder.path)
        stack.enter_context(torch.random.fork_rng(devices=[where] if where.type == "cuda" else []))
        saved = earlier if processes.on_first(folder.state.exists) else None
        chosen, network = request.resolve(earlier if config is None else Config.load(config), saved)
        if earlier:
            chosen.check_continues(earlier)
        own.check_complete(chosen)
        listeners = [on_validation] if on_validation else []
        if tensorboard:
            listeners.append(stack.enter_context(logging_to_tensorboard(folder.tensorboard)))
        sources = chosen.data if data is None else data, chosen.photos if photos is None else photos
        kind = RECIPES[str(chosen.recipe)]
        if isinstance(data, Dataset) and not kind.has_surrogate:
            images = load_dataset(data, sources[1])
        else:
            images = kind.load(*sources)
        if earlier is None:  # something else may have filled the folder while the data loaded
            processes.on_first(lambda: folder.earlier_config(resume=False))
        trainer = Trainer(
            network.to(where), chosen, folder, images, dtype, processes,
            cuda_graph=cuda_graph, own=own, workers=workers, listeners=listeners,
        )  # fmt: skip
        return _complete(trainer, compile, progress)


def _complete(
    trainer: Trainer, compile: bool | None, progress: Callable[[Status], None] | None
) -> Run:
    """Train whatever is left of a run, and report on its best weights."""
    model, config, folder = trainer.model, trainer.config, trainer.folder
    on_first, card = trainer.processes.on_first, card_of(model)
    if trainer.log.checks:  # the weights that the run began from are not read again
        card = on_first(lambda: weights_file.read(folder.weights)[0].card(card))
    sources = [label(source) for source in (config.data, config.photos) if source]
    data, channel = list(dict.fromkeys(card.data + sources)), shareable(trainer.channel.arguments())
    card = replace(card, trained_for=config.coverage, validated={}, channel=channel, data=data)
    card.mean_colour, card.envelope = mean_colour(trainer.batches.pixels), trainer.recipe.envelope
    card.specialised = tuple(config.coverage) if trainer.recipe.specialises else ()
    set_card(model, card)
    if compile is None:
        is_long = (config.minutes or 0) >= _COMPILE_FROM_MINUTES
        compile = is_long or (config.steps or 0) >= _COMPILE_FROM_STEPS
    is_finished = trainer.done == 1
    if not is_finished:
        on_first(lambda: folder.begin(config))
        trainer.run(compile=compile, progress=progress)
    header, tensors = on_first(lambda: weights_file.read(folder.weights))
    model.load_state_dict(tensors)
    model.eval().zero_grad()
    set_card(model, header.card(card))
    curves, card = on_first(lambda: (write_report(trainer, keep=is_finished), card_of(model)))
    set_card(model, card)  # which the report may have added to
    return Run(model, folder.path, trainer.log.checks, curves)
