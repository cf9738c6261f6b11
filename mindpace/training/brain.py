"""The formulation brain that a recipe starts from."""

from collections.abc import Callable
from typing import Any

from transformers import AutoConfig

from mindpace.errors import MindpaceError
from mindpace.formulation.adapter import Adapter
from mindpace.formulation.architecture import CONVERTIBLE
from mindpace.formulation.attention import GROUPED
from mindpace.formulation.checkpoint import Checkpoint, EarDesign, Lora, find
from mindpace.formulation.network import Network
from mindpace.training.precision import dtype_for
from mindpace.training.run import Run
from mindpace.training.settings import LoopSettings


def starting_checkpoint(run: Run[Any], default: str) -> Checkpoint:
    """That of `--from`, else `--model`, else the recipe's own."""
    checkpoint = find(str(run.start or run.model or default))
    if run.start and checkpoint.folder is None:
        raise MindpaceError(f"--from {run.start} is not a folder that `mindpace train` wrote")
    if run.start and run.model and find(run.model).description.base != checkpoint.description.base:
        raise MindpaceError(f"{run.start} was trained on {checkpoint.description.base}, not on {run.model}")
    return checkpoint


def starting_network(run: Run[Any], default: str, lora: Lora | None = None) -> Network:
    return network_for(run, starting_checkpoint(run, default), run.settings, lora)


def hearing_network(run: Run[Any], default: str, lora: Lora) -> Network:
    """One with ears, whose adapter is trained too."""
    network = starting_network(run, default, lora)
    if network.ears is None:
        raise MindpaceError("the model has no ears: start --from a run of `mindpace train align`")
    network.add_ears(network.description.ears or EarDesign())  # So that a pretrained projector is saved too.
    listen(network)
    adapter = network.ears.adapter.requires_grad_(True)
    if isinstance(adapter, Adapter):
        adapter.listener.requires_grad_(False)  # As in `align`: the few clips of a batch would only make it forget.
    return network


def network_for(run: Run[Any], checkpoint: Checkpoint, settings: LoopSettings, lora: Lora | None) -> Network:
    """It gets this `lora` if it has none yet."""
    network = Network(checkpoint, dtype_for(settings, run.device.type), attention_for(checkpoint, run.device.type))
    if lora and not network.description.lora:
        network.add_lora(lora)
    return network.to(run.device)


def attention_for(checkpoint: Checkpoint, device: str) -> str:
    """Ours knows only plain attention. Other architectures may cap their scores, or add to them."""
    if device != "cpu":
        return "sdpa"
    return GROUPED if AutoConfig.from_pretrained(checkpoint.fetch_base()).model_type in CONVERTIBLE else "eager"


def listen(network: Network) -> None:
    """A model that is trained on sound is rolled out and served with its ears."""
    if design := network.description.ears:
        network.add_ears(design.model_copy(update={"by_default": True}))


def exporter(run: Run[Any], network: Network, stage: str) -> Callable[[], None]:
    """The run's folder gets the latest model. A named stage also keeps its own, to serve, score or start from."""

    def export() -> None:
        network.save(run.out)
        if stage != "train":
            network.save(run.out / stage)

    return export
