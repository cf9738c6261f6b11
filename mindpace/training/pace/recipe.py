"""Teaches a chat model when to think, how to speak from an unfinished thought, and how to call tools."""

from functools import partial
from pathlib import Path
from random import Random

from pydantic import Field

from mindpace.errors import MindpaceError
from mindpace.formulation.checkpoint import BASE_MODEL, SHIPPED, Lora
from mindpace.training.brain import starting_network
from mindpace.training.listening.captions import with_captions
from mindpace.training.pace import mix, problems, segments
from mindpace.training.rows import Row, read_rows
from mindpace.training.run import Run
from mindpace.training.settings import Size
from mindpace.training.tuning import TuningSettings, check_length, tune


class Settings(TuningSettings):
    base: str = BASE_MODEL
    lora: Lora = Lora()
    problems: int = Field(ge=0)
    toolsets: int = Field(ge=0)
    conversations: int = Field(ge=0)
    listening: int = Field(500, ge=0)
    """Questions about a caption of the sound. They prepare the model for ears, whose frames start as such a caption."""
    gsm8k: str = ""
    """A file of GSM8K's training problems, to add to the mix."""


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
    network = starting_network(run, settings.base, settings.lora)
    if run.data:  # Only now can a row's tokens be counted.
        read_rows(run.data, check=partial(check_length, network))
    network.description = network.description.model_copy(update={"paced": True})
    teach = partial(segments.lessons, network.chat, network.capacity, random=random)
    tune(run, network, rows, held_out, teach, settings)


def _rows(run: Run[Settings], random: Random) -> tuple[list[Row], list[Row]]:
    """For training, and held out."""
    settings = run.settings
    own = read_rows(run.data, check=_check_words) if run.data else []
    counts = (settings.problems, settings.toolsets, settings.conversations)
    rows = mix.build(*counts, random, held_out=False) + [row for row in own if row.split in (None, "train")]
    if settings.gsm8k:
        rows += problems.read_gsm8k(Path(settings.gsm8k), random)
    rows = with_captions(rows, settings.listening, random)
    held_out = mix.sample(*counts, random) + [row for row in own if row.split == "validation"]
    return random.sample(rows, len(rows)), held_out


def _check_words(row: Row) -> None:
    if any(turn.audio and not turn.content.strip() for turn in row.messages):
        raise MindpaceError("audio needs its words in `content`, since `pace` learns from words")
    if row.split != "test" and all(turn.role != "assistant" for turn in row.messages):
        raise MindpaceError("there is no assistant's message to learn from")
