"""The training loop."""

import logging
import math
import operator
import time
import zlib
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from statistics import fmean

import torch
from torch import Tensor, nn

from .. import hardware
from ..data.splits import TrainingData
from ..evaluation.evaluate import evaluate
from ..evaluation.metrics import psnr
from ..link.channel import Channel
from ..link.model import device_of, repeated_layers
from ..link.setting import Setting
from ..models import weights
from .batches import DatasetBatches, batch_for, derive_seed, photo_batches
from .config import Config
from .folder import RunFolder, badness
from .forward import EndToEnd
from .own import Parts
from .processes import Processes
from .recipes import RECIPES
from .replay import Replay
from .signals import deferred_interrupts

logger = logging.getLogger(__name__)

_SHORTEST_EPOCH = 200  # steps; on less data, several passes count as an epoch
_SECONDS_PER_STATUS = 0.5
_MOST_PIXELS = 2**22  # in a batch; a step keeps a few kilobytes for each
_MOST_VALIDATED = 5000  # images at one SNR, over all settings


Listener = Callable[[dict[str, float]], object]
"""Gets each validation's row of `metrics.jsonl`."""


@dataclass(frozen=True)
class Status:
    """What a progress bar shows. `done` runs from 0 to 1."""

    step: int
    done: float
    seconds_left: float
    images_per_second: float
    train_psnr_db: float
    best_psnr_db: float | None


class Trainer:
    """Trains a model from its folder's last save until the budget or the recipe ends it.

    What a step draws depends on the seed and the step's number alone, so a resumed run needs no
    generator state to go on as an unbroken one would.
    """

    def __init__(
        self,
        model: nn.Module,
        config: Config,
        folder: RunFolder,
        data: TrainingData,
        dtype: torch.dtype,
        processes: Processes,
        *,
        cuda_graph: bool = False,
        own: Parts | None = None,
        workers: int = 0,
        listeners: Sequence[Listener] = (),
    ) -> None:
        own, self.listeners = own or Parts(), listeners
        self.model, self.config, self.folder, self.processes = model, config, folder, processes
        self.device, self.validation = device_of(model), data.validation
        self.coverage, self.channel = config.coverage, Channel(**config.channel)
        self.autocast = torch.autocast(self.device.type, torch.bfloat16, dtype == torch.bfloat16)
        self.recipe = RECIPES[str(config.recipe)](model, config.learning_rate, dtype)
        self.recipe.adopt(own, model, config.learning_rate)
        self.loss = own.loss_for(config, model)
        size, train = config.batch_size or self.recipe.batch_size, data.train.to(self.device)
        self.batches = (
            DatasetBatches(data.dataset, train, size, config.seed, workers)
            if data.dataset
            else self.recipe.batches(train, size, config.seed, flips=self.recipe.flips)
        )
        if self.batches.size % processes.size:
            raise ValueError(
                f"{processes.size} processes cannot share a batch of {self.batches.size} images. "
                f"Choose a batch size that is a multiple of {processes.size}."
            )
        pixels = self.batches.size * data.train[0, 0].numel() // processes.size
        if self.device.type == "cpu" and pixels > _MOST_PIXELS:
            raise ValueError(
                f"a batch of {self.batches.size} needs too much memory. On a CPU, the limit is "
                f"{_MOST_PIXELS // data.train[0, 0].numel():,} images in each process."
            )
        self.photos = None
        if data.photos is not None:
            self.photos = photo_batches(data.photos.to(self.device), self.batches, processes.size)
        self.epoch = self.batches.per_epoch * math.ceil(_SHORTEST_EPOCH / self.batches.per_epoch)
        surrogate = self.recipe.surrogate(model, self.coverage, self.channel)
        self.end_to_end = (
            surrogate.to(self.device) if surrogate else EndToEnd(model, self.channel, self.loss)
        )
        self.cycle = config.cycle()[: 1 if surrogate else None]
        self.compilable = repeated_layers(surrogate or model)
        self.forward: nn.Module = self.end_to_end
        self.replay = Replay(model.parameters(), self.device) if cuda_graph else operator.call
        self.parts = [model, *self.recipe.parts()]
        self.log, states = processes.on_first(folder.read_state)
        try:
            for part, state in zip(self.parts, states, strict=bool(states or self.log.step)):
                part.load_state_dict(state)
        except (RuntimeError, ValueError, LookupError, TypeError, AttributeError):
            raise ValueError(f"{folder.state} is not the state of this run's model.") from None
        checksum = zlib.crc32(self.channel.content(), data.checksum)
        if self.log.step and self.log.data_checksum != checksum:
            sources = config.data, config.photos, self.channel.matrices
            names = " with ".join(str(source) for source in sources if source)
            raise ValueError(f"cannot resume: {names} is not the data that the run began on.")
        self.log.data_checksum = checksum
        self.recent: list[Tensor] = []  # each step's loss and PSNR, still on the device
        self.window: list[list[float]] = []  # the same, read back, since the last check

    @property
    def spent(self) -> float:
        """The share of the budget that is gone."""
        return self.config.spent(self.log.step, self.log.seconds)

    @property
    def done(self) -> float:
        """The share of the run that is over, by the budget or by the recipe's own limit."""
        epochs = self.log.step / self.epoch / (self.recipe.most_epochs or math.inf)
        return 1.0 if self.log.converged else min(1.0, max(self.spent, epochs))

    @property
    def _ends_epoch(self) -> bool:
        return self.recipe.most_epochs is not None and self.log.step % self.epoch == 0

    def run(self, *, compile: bool, progress: Callable[[Status], None] | None) -> None:
        """Train, validating and saving after each stage of the budget and epoch of the recipe."""
        log = self.log
        if log.step:
            logger.info("Resuming at step %d.", log.step)
        else:  # so that a run that starts from trained weights never resumes without them
            self._save()
        self.model.train()
        began = time.monotonic() - log.seconds
        with deferred_interrupts() as interrupts, ExitStack() as compilation:
            if compile and self.compilable:
                self._compile(compilation)
            is_static = not isinstance(self.end_to_end, EndToEnd)  # which uses one setting's head
            self.forward = self.processes.averaging(self.end_to_end, is_static=is_static)
            mark, interrupted = time.monotonic(), 0.0
            while self.done < 1 and not interrupted:
                stage = self.config.stage(log.step, log.seconds)
                self.step()
                now = time.monotonic()
                log.seconds, silence, interrupted = self.processes.highest(
                    now - began, now - mark, len(interrupts)
                )
                is_check = (
                    self.done == 1
                    or self._ends_epoch
                    or self.config.stage(log.step, log.seconds) > stage
                )
                if is_check or interrupted or silence > _SECONDS_PER_STATUS:
                    status = self._read_back(mark)
                    if progress and self.processes.is_first:
                        progress(status)
                    if is_check:
                        self._check()
                        (interrupted,) = self.processes.highest(len(interrupts))
                    mark = time.monotonic()
            if interrupted:
                self._save()
                logger.info("Saved at step %d. Resume the run to go on.", log.step)
        if interrupted:  # the signal went to another process
            raise KeyboardInterrupt

    def step(self) -> None:
        """Make one update."""
        self._backward()
        self.recipe.update(self.log.step, self.spent)
        self.log.step += 1

    def _backward(self) -> None:
        """Send one batch through the link, and leave the loss's gradients on the model.

        Every process draws for the whole batch and keeps its share, so that the number of
        processes does not change what the model learns.
        """
        key = self.config.seed, self.log.step
        generator = torch.Generator(self.device).manual_seed(derive_seed(*key))
        # For what a model draws itself, such as dropout.
        hardware.default_generator(self.device).manual_seed(
            derive_seed(*key, 1 + self.processes.rank)
        )
        setting, images = batch_for(self.log.step, self.cycle, self.batches, self.photos)
        draws = self.end_to_end.draw(images, setting, self.coverage[setting], generator)
        inputs = [self.processes.share(batch).contiguous() for batch in (images, *draws)]
        self.recent.append(self.replay(self._differentiate, setting, inputs))

    def _differentiate(self, setting: Setting, inputs: list[Tensor]) -> Tensor:
        """Set the gradients, and return the loss and the mean PSNR."""
        with self.autocast:
            errors, mse = self.forward(setting, *inputs)
        loss = errors.mean() if self.loss else self.recipe.loss(errors)
        self.model.zero_grad()
        loss.backward()
        return torch.stack([loss, psnr(mse).mean()]).detach()

    def _compile(self, compilation: ExitStack) -> None:
        """Compile on a step that is thrown away, or go on without if this machine cannot."""
        logger.info("Compiling, which can take a minute the first time.")
        compilation.enter_context(hardware.compiled(self.compilable))
        try:
            self._backward()
        except hardware.compiler_errors() as error:
            compilation.close()
            logger.info("Training without compilation: %s", str(error).splitlines()[0])
        self.recent.clear()

    def _read_back(self, since: float) -> Status:
        """Fetch the recent losses. This is the only place where a step waits for the device."""
        rows, log = self.processes.mean(torch.stack(self.recent)).tolist(), self.log
        self.recent.clear()
        self.window += rows
        if not all(math.isfinite(loss) for loss, _ in rows):
            raise self._diverged()
        return Status(
            step=log.step,
            done=self.done,
            seconds_left=log.seconds * (1 / self.done - 1),
            images_per_second=len(rows) * self.batches.size / (time.monotonic() - since),
            train_psnr_db=fmean(db for _, db in rows),
            best_psnr_db=log.best_psnr_db,
        )

    def _check(self) -> None:
        """Validate, let the recipe know, and save."""
        log = self.log
        self._require_finite_weights()
        log.validation_images = log.validation_images or self.affordable(passes=1)
        scores, mse = self.processes.on_first(self._validate)
        self.recipe.validated(error := scores.get("validation_loss", mse))
        if self._ends_epoch:
            log.converged = self.recipe.end_epoch(error)
        loss, train_psnr_db = map(fmean, zip(*self.window, strict=True))
        self.window.clear()
        log.checks.append(
            {
                "step": log.step,
                "images": log.step * self.batches.size,
                "seconds": round(log.seconds, 1),
                "loss": loss,
                "train_psnr_db": train_psnr_db,
            }
            | scores
        )
        self._save()
        self.processes.on_first(self._tell_listeners)

    def _tell_listeners(self) -> None:
        for listener in self.listeners:
            listener(dict(self.log.checks[-1]))

    def _validate(self) -> tuple[dict[str, float], float]:
        """Return the scores and MSE at the middle of the SNR ranges, and keep the best weights."""
        log = self.log
        images = self.validation.first(log.validation_images)
        with self.autocast, torch.compiler.set_stance("force_eager"):
            points = [
                evaluate(
                    self.model,
                    setting,
                    images,
                    fmean(snrs),
                    channel=self.channel,
                    metrics={"loss": self.loss} if self.loss else None,
                    structural=False,
                ).points[0]
                for setting, snrs in self.coverage.items()
            ]
        psnr_db = fmean(point.psnr_db for point in points)
        scores = {"validation_psnr_db": psnr_db}
        if self.loss:
            scores["validation_loss"] = fmean(point.metrics["loss"] for point in points)
        if not log.checks or badness(scores) < badness(log.best):
            weights.save(self.model, self.folder.weights, step=log.step, validation_psnr_db=psnr_db)
        return scores, fmean(point.per_image["mse"].mean() for point in points)

    def affordable(self, passes: int) -> int:
        """Return how many validation images, in `passes` per setting, are cheap beside training."""
        total = min(self.log.step * self.batches.size // (8 * passes), _MOST_VALIDATED)
        return min(len(self.validation), max(64, total // len(self.coverage)))

    def _save(self) -> None:
        self._require_finite_weights()
        self.processes.on_first(lambda: self.folder.write_state(self.log, self.parts))

    def _require_finite_weights(self) -> None:
        if not all(parameter.isfinite().all() for parameter in self.model.parameters()):
            raise self._diverged()

    def _diverged(self) -> FloatingPointError:
        return FloatingPointError(
            f"training diverged by step {self.log.step}. What was saved in {self.folder.path} "
            "before that is unchanged. Try a lower learning rate."
        )
