"""Teaches a chat model when to think, how to speak from an unfinished thought, and how to call tools."""

from collections import defaultdict
from functools import partial
from pathlib import Path
from random import Random
from statistics import fmean

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from mindpace.errors import MindpaceError
from mindpace.formulation.checkpoint import BASE_MODEL, SHIPPED, Lora
from mindpace.formulation.network import Network
from mindpace.formulation.prompt import JOINT_TOKENS, REPLY_TOKENS
from mindpace.training import dialogues
from mindpace.training.brain import starting_network
from mindpace.training.dialogues import Pack
from mindpace.training.listening.captions import with_captions
from mindpace.training.loop import fit
from mindpace.training.pace import mix, problems, segments
from mindpace.training.packing import Tree, cross_entropy
from mindpace.training.rows import Row, read_rows
from mindpace.training.run import Run
from mindpace.training.settings import LoopSettings, Size


class Settings(LoopSettings):
    """An example, in `batch_size`, is a pack of dialogues."""

    base: str = BASE_MODEL
    lora: Lora = Lora()
    pack_tokens: int = Field(320, ge=1)
    problems: int = Field(ge=0)
    toolsets: int = Field(ge=0)
    conversations: int = Field(ge=0)
    listening: int = Field(500, ge=0)
    """Questions about a caption of the sound. They prepare the model for ears, whose frames start as such a caption."""
    gsm8k: str = ""
    """A file of GSM8K's training problems, to add to the mix."""
    steadiness: float = Field(1.0, ge=0)
    """The weight of keeping the model's predictions of the caller's words, by which the end of a turn is judged."""


SIZES: dict[Size, Settings] = {
    "tiny": Settings(
        base="HuggingFaceTB/SmolLM2-135M-Instruct",
        lora=Lora(rank=4, first_layer=26),
        steps=4,
        batch_size=1,
        pack_tokens=64,
        problems=4,
        toolsets=1,
        conversations=4,
        listening=2,
    ),
    "cpu": Settings(
        lora=Lora(first_layer=8),
        steps=567,
        batch_size=3,
        learning_rate=6e-4,
        final_rate=0.03,
        betas=(0.9, 0.99),
        precision="bf16",
        checkpoint_every=42,
        problems=1300,
        toolsets=620,
        conversations=1060,
    ),
    "paper": Settings(
        base="Qwen/Qwen2.5-Omni-7B",
        lora=Lora(rank=64, alpha=128),
        steps=2000,
        batch_size=8,
        learning_rate=1e-4,
        precision="bf16",
        pack_tokens=1024,
        problems=20_000,
        toolsets=4000,
        conversations=2000,
    ),
}
STARTS = SHIPPED


def train(run: Run[Settings]) -> None:
    settings, random = run.settings, Random(run.seed)
    rows, held_out = _rows(run, random)
    network = starting_network(run, settings.base)
    if run.data:  # Only now can a row's tokens be counted.
        read_rows(run.data, check=partial(_check_length, network))
    if not network.description.lora:
        network.add_lora(settings.lora)
    network.description = network.description.model_copy(update={"paced": True})

    def packed(rows: list[Row]) -> list[Pack]:
        return dialogues.packs(
            rows, lambda row: segments.lessons(network.chat, network.capacity, row, random), settings.pack_tokens
        )

    examples, checks = packed(rows), packed(held_out)

    def loss(model: nn.Module, batch: list[Pack]) -> dict[str, Tensor]:
        (pack,) = batch
        learnt = cross_entropy(model, pack.lessons)
        ordinary = settings.steadiness and pack.rows[0].task not in ("problems", "tools")
        drift = _drift(network, pack) if ordinary else torch.zeros_like(learnt)
        return {"loss": learnt + settings.steadiness * drift, "drift": drift}

    def evaluate() -> dict[str, float]:
        losses = defaultdict(list)
        for pack in checks:
            losses[f"{pack.rows[0].task or 'own'}_loss"].append(cross_entropy(network, pack.lessons).item())
        return {name: fmean(values) for name, values in losses.items()}

    one_by_one = settings.model_copy(update={"micro_batch_size": 1})
    fit(run, network, examples, loss, evaluate=evaluate, export=lambda: network.save(run.out), settings=one_by_one)


def _rows(run: Run[Settings], random: Random) -> tuple[list[Row], list[Row]]:
    """For training, and held out."""
    settings = run.settings
    own = read_rows(run.data, check=_check_words) if run.data else []
    counts = (settings.problems, settings.toolsets, settings.conversations)
    rows = mix.build(*counts, random, held_out=False) + [row for row in own if row.split in (None, "train")]
    if settings.gsm8k:
        rows += problems.read_gsm8k(Path(settings.gsm8k), random)
    rows = with_captions(rows, settings.listening, random)
    few = (min(settings.problems, 8), min(settings.toolsets, 3), min(settings.conversations, 10))
    held_out = mix.build(*few, random, held_out=True) + [row for row in own if row.split == "validation"]
    return random.sample(rows, len(rows)), held_out


def _check_words(row: Row) -> None:
    if any(turn.audio and not turn.content.strip() for turn in row.messages):
        raise MindpaceError("audio needs its words in `content`, since `pace` learns from words")
    if row.split != "test" and all(turn.role != "assistant" for turn in row.messages):
        raise MindpaceError("there is no assistant's message to learn from")


def _check_length(network: Network, row: Row) -> None:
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
