"""A stage of supervised training on written dialogues."""

from collections.abc import Callable, Sequence

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from mindpace.errors import MindpaceError
from mindpace.formulation.network import Network
from mindpace.formulation.prompt import JOINT_TOKENS, REPLY_TOKENS
from mindpace.training import dialogues
from mindpace.training.brain import exporter
from mindpace.training.dialogues import Pack
from mindpace.training.loop import fit
from mindpace.training.packing import Lesson, Tree, cross_entropy
from mindpace.training.progress import averaged
from mindpace.training.rows import Row
from mindpace.training.run import AnyRun
from mindpace.training.settings import LoopSettings

COLD_START = "cold-start"


class TuningSettings(LoopSettings):
    """An example, in `batch_size`, is a pack of dialogues."""

    pack_tokens: int = Field(320, ge=1)
    steadiness: float = Field(1.0, ge=0)
    """The weight of keeping the model's predictions of the caller's words, by which the end of a turn is judged."""


def tune(
    run: AnyRun,
    network: Network,
    rows: Sequence[Row],
    held_out: Sequence[Row],
    teach: Callable[[Row], list[Lesson]],
    settings: TuningSettings,
    stage: str = "train",
) -> None:
    examples, checks = (dialogues.packs(each, teach, settings.pack_tokens) for each in (rows, held_out))

    def loss(model: nn.Module, batch: list[Pack]) -> dict[str, Tensor]:
        (pack,) = batch
        learnt = cross_entropy(model, pack.lessons)
        ordinary = settings.steadiness and pack.rows[0].task not in ("problems", "tools")
        drift = _drift(network, pack) if ordinary else torch.zeros_like(learnt)
        return {"loss": learnt + settings.steadiness * drift, "drift": drift}

    def evaluate() -> dict[str, float]:
        return averaged(
            [{f"{pack.rows[0].task or 'own'}_loss": cross_entropy(network, pack.lessons).item()} for pack in checks]
        )

    one_by_one = settings.model_copy(update={"micro_batch_size": 1})
    export = exporter(run, network, stage)
    fit(run, network, examples, loss, evaluate=evaluate, export=export, stage=stage, settings=one_by_one)


def check_length(network: Network, row: Row) -> None:
    texts = (f"{turn.thought or ''} {turn.content} {turn.call or ''}" for turn in row.dialogue)
    tokens = sum(len(network.chat.encode(text)) + JOINT_TOKENS for text in (dialogues.instructions_of(row), *texts))
    if tokens > (most := network.capacity - REPLY_TOKENS - JOINT_TOKENS):
        raise MindpaceError(f"the row has about {tokens} tokens, and the model takes {most}")


def _drift(network: Network, pack: Pack) -> Tensor:
    """The KL divergence from the pretrained model, over what comes next in each dialogue's first request."""
    tree, nodes = Tree(), []
    for row in pack.rows:
        request = next(turn for turn in row.dialogue if turn.role == "user").as_message()
        prompt = dialogues.prompt_for(network.chat, network.capacity, row, [request])
        nodes += tree.add(prompt.tokens[: prompt.text_end])[-len(network.chat.encode(request.text.strip())) :]
    with torch.no_grad(), network.untouched():
        before = tree.logits(network, nodes).log_softmax(-1)
    return functional.kl_div(
        tree.logits(network, nodes).log_softmax(-1), before, reduction="batchmean", log_target=True
    )
