"""`stjscc train`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from cyclopts import Parameter

from ..link.setting import Setting
from . import terminal
from .importing import is_reference, look_up
from .options import ChannelOptions, Snrs, SweepOptions, Switch


@Parameter(name="*", group="Training")
@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """What goes to `stjscc.train`.

    Attributes:
        data: bundled, cifar10, or the path of CIFAR-10, a folder of images or a .npy file.
            [default: bundled]
        model: compact for thumbnails, photo, paper, or your own as package.module:Class.
            [default: compact]
        recipe: How to train. any-link gives a compact model for every link, and specialist
            fine-tunes one for some settings. [default: the model's]
        loss: mse, log-mse, ms-ssim, or your own as package.module:function. [default: the recipe's]
        minutes: The budget in time. [default: 10, and none for the paper's model]
        steps: The budget in updates, which makes a run repeatable.
        photos: Also train on large crops of these, so that power is shared well across a photo.
        seed: Of the first weights, the order of the images and the channels. [default: 0]
        width: Features in each hidden layer. [default: 128 for compact, 256 for paper]
        batch_size: Images in a step, over all processes. [default: 64 for compact, 32 for paper]
        learning_rate: Adam's peak rate. [default: 0.003 for compact, 0.0001 for paper]
        device: cpu, cuda or cuda:N. [default: cuda if there is one]
        bf16: Run the networks in bfloat16. [default: where the hardware has it]
        compile: Compile the networks. [default: where it pays]
        cuda_graph: Replay forward and backward passes as CUDA graphs.
        tensorboard: Also log each validation to the run's folder tensorboard.
    """

    data: str | None = None
    model: str | None = None
    recipe: Literal["budget", "any-link", "specialist", "paper", "photo"] | None = None
    loss: str | None = None
    minutes: float | None = None
    steps: int | None = None
    photos: str | None = None
    seed: int | None = None
    width: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    device: str | None = None
    bf16: Switch = None
    compile: Switch = None
    cuda_graph: bool = False
    tensorboard: bool = False

    def arguments(self) -> dict[str, Any]:
        """Return them with any code that they name."""
        named = {"model": self.model or "", "loss": self.loss or ""}
        return vars(self) | {
            key: look_up(name) for key, name in named.items() if is_reference(name)
        }


def train(
    *,
    setting: SweepOptions = SweepOptions(),
    channel: ChannelOptions = ChannelOptions(),
    snr: Snrs = None,
    out: Path | None = None,
    resume: bool = False,
    config: Path | None = None,
    weights: Path | None = None,
    training: TrainingOptions = TrainingOptions(),
) -> None:
    """Train a model through the channel, and write a run folder.

    Under torchrun, the processes share each batch. --scheme auto trains multiplexing and the
    orthogonal designs together, and several ratios take turns.

    Args:
        snr: The SNR range in dB, LO HI. [default: 9 17]
        out: The run folder, new or empty. [default: a new one under runs/]
        resume: Continue the run in --out. Options that are left out come from the run.
        config: A run's config.json, edited or not. Options that are left out come from it.
        weights: Fine-tune these: shipped (the compact model), shipped:photo, a run folder or a
            weights file.
    """
    first = channel.antennas(setting.first)
    link: Setting | None = None if resume or config or weights else first.resolve()

    from ..evaluation.tally import at_ratios
    from ..link.channel import Channel
    from ..loop.config import Config
    from ..loop.folder import RunFolder
    from ..loop.own import trained_for
    from ..loop.processes import Processes, launched
    from ..loop.train import train as run_training

    with launched(), terminal.Bar() as bar:
        base = Config.load(config) if config else None
        if base is None and resume and out:  # only the first process need have the folder
            folder = RunFolder(out.expanduser())
            base = Processes().on_first(lambda: folder.earlier_config(resume=True))
        if link is None and first.given:
            known = base.coverage if base else trained_for(weights) if weights else {}
            link = first.resolve(*known)
        fading = channel.resolve(Channel(**base.channel) if base else None)
        run = run_training(
            setting=link and at_ratios(link, setting.ratio or None), snr_db=snr, channel=fading,
            out=out, resume=resume, config=config, weights=weights,
            progress=bar.training("Training"), **training.arguments(),
        )  # fmt: skip
    last, folder = run.metrics[-1], RunFolder(run.folder)
    terminal.out.print(f"Trained for {last['step']} steps in {last['seconds']:.0f} s.\n")
    for result in run.validation:
        terminal.print_result(result)
    terminal.out.print(f"\nWeights:  {folder.weights}")
    pictures = (folder.reconstructions, folder.psnr_curve, folder.learning_curve)
    terminal.out.print("Pictures: " + "\n          ".join(map(str, pictures)))
