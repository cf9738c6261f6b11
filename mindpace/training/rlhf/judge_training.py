"""Teaches a small model to be the pairwise judge, from rows with a preferred and a rejected reply."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import Field
from torch import Tensor, nn

from mindpace.formulation.checkpoint import Lora, find
from mindpace.formulation.network import Network
from mindpace.training.brain import network_for
from mindpace.training.evaluation.questions import asked
from mindpace.training.loop import fit
from mindpace.training.packing import Lesson, summed_log_probs
from mindpace.training.progress import averaged
from mindpace.training.rewards.candidate import Candidate
from mindpace.training.rewards.judge import posed, verdict_prompt
from mindpace.training.rewards.pairwise import comparison
from mindpace.training.rewards.prompting import Prompts
from mindpace.training.rows import Row
from mindpace.training.run import AnyRun
from mindpace.training.settings import LoopSettings

STAGE = "judge"
CHECKS = 32


class JudgeTraining(LoopSettings):
    """An example, in `batch_size`, is a pair in both orders."""

    micro_batch_size: int | None = Field(2, ge=1)
    base: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    lora: Lora = Lora()


def teach(run: AnyRun, rows: Sequence[Row], held_out: Sequence[Row], prompts: Prompts, settings: JudgeTraining) -> Path:
    """Returns the judge's folder."""
    network, folder = network_for(run, find(settings.base), settings, settings.lora), run.out / STAGE

    def loss(model: nn.Module, batch: list[Row]) -> dict[str, Tensor]:
        whole = summed_log_probs(model, [lesson for row in batch for lesson in lessons(network, prompts, row)])
        return {"loss": -whole.mean(), "right": (whole.exp() > 0.5).float().mean()}

    def evaluate() -> dict[str, float]:
        return averaged(
            [{name: value.item() for name, value in loss(network, [row]).items()} for row in held_out[:CHECKS]]
        )

    fit(
        run, network, rows, loss, evaluate=evaluate, export=lambda: network.save(folder), stage=STAGE, settings=settings
    )
    return folder


def lessons(network: Network, prompts: Prompts, row: Row) -> list[Lesson]:
    """Both orders, so that a taste for a position gains nothing."""
    assert row.rejected
    history = [turn.as_message() for turn in asked(row)]
    good, bad, chat = Candidate(row.messages[-1].content), Candidate(row.rejected.content), network.chat
    taught = []
    for verdict, first, second in (("first", good, bad), ("second", bad, good)):
        question, label = posed(prompts, "pairwise", history, **comparison(first, second, row.rubric))
        prompt = verdict_prompt(chat, network.capacity, question, f"{label}:")
        taught.append(Lesson(prompt, [*chat.encode(f" {verdict}"), chat.end_of_reply]))
    return taught
