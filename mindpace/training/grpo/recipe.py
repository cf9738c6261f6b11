"""Lets the model choose how long to think, what to say and how to say it, for what its callers hear and wait."""

from functools import partial
from random import Random

from pydantic import Field

from mindpace.articulation.choice import DEFAULT_VOICE
from mindpace.errors import MindpaceError
from mindpace.formulation.checkpoint import DEFAULT_MODEL, SHIPPED, Lora
from mindpace.training.brain import listen, starting_network
from mindpace.training.evaluation.questions import reference_of
from mindpace.training.grpo import cold_start
from mindpace.training.grpo.cold_start import ColdStart
from mindpace.training.grpo.reward import RewardSettings, open_reward
from mindpace.training.grpo.timing import DIRECT, TWO_CORES, open_timing
from mindpace.training.pace import mix
from mindpace.training.policy.optimise import PolicySettings, check_question, optimise, roller_for
from mindpace.training.rows import Row, divided, read_rows
from mindpace.training.run import Run
from mindpace.training.settings import Location, Size
from mindpace.training.tuning import check_length


class Settings(PolicySettings):
    base: str = DEFAULT_MODEL
    lora: Lora = Lora()
    voice: str = DEFAULT_VOICE
    latency_from: Location = Field(TWO_CORES, min_length=1)
    reward: RewardSettings = RewardSettings()
    cold_start: ColdStart | None
    """None for a model that has had one."""


SIZES: dict[Size, Settings] = {
    "tiny": Settings(
        base="HuggingFaceTB/SmolLM2-135M-Instruct",
        lora=Lora(rank=4, first_layer=26),
        steps=2,
        batch_size=1,
        group_size=3,
        max_tokens=12,
        thought_tokens=12,
        checks=1,
        cold_start=ColdStart(steps=2, batch_size=1, pack_tokens=64, problems=2, toolsets=0, conversations=2),
    ),
    "cpu": Settings(
        steps=18,
        batch_size=4,
        updates=2,
        learning_rate=2e-4,
        final_rate=0.5,
        betas=(0.9, 0.99),
        temperature=0.9,
        precision="bf16",
        log_every=1,
        checks=16,
        checkpoint_every=18,
        thought_tokens=72,
        max_tokens=40,
        cold_start=ColdStart(
            steps=72,
            precision="bf16",
            batch_size=3,
            learning_rate=4e-4,
            final_rate=0.03,
            betas=(0.9, 0.99),
            checkpoint_every=72,
            pack_tokens=256,
            problems=900,
            toolsets=15,
            conversations=120,
        ),
    ),
    "paper": Settings(
        base="Qwen/Qwen2.5-Omni-7B",
        lora=Lora(rank=64, alpha=128),
        steps=500,
        batch_size=32,
        updates=2,
        learning_rate=1e-5,
        precision="bf16",
        checkpoint_every=50,
        thought_tokens=512,
        max_tokens=128,
        checks=128,
        cold_start=ColdStart(
            steps=1000,
            precision="bf16",
            batch_size=8,
            learning_rate=1e-4,
            pack_tokens=1024,
            problems=20_000,
            toolsets=4000,
            conversations=2000,
        ),
    ),
}
STARTS = SHIPPED
QUESTIONS = 4000


def train(run: Run[Settings]) -> None:
    settings = run.settings
    rows, held_out = _questions(run)
    with open_timing(settings.latency_from) as timing:
        network = starting_network(run, settings.base, settings.lora)
        if run.data:
            read_rows(run.data, check=partial(check_length, network))
        if any(row.has_sound for row in rows) and settings.hear is not False:
            listen(network)
        alone = {"at_once": 1} if settings.latency_from == DIRECT else {}
        roller = roller_for(network, settings.model_copy(update=alone), voice=settings.voice)
        with open_reward(settings.reward, timing, roller.brains.recogniser, run.device.type) as reward:
            if settings.cold_start:
                cold_start.teach(run, network, [*filter(_is_worked, rows)] if run.data else [], settings.cold_start)
            optimise(run, network, roller, rows, held_out, reward, settings)


def _questions(run: Run[Settings]) -> tuple[list[Row], list[Row]]:
    settings = run.settings
    if run.data:
        return divided(read_rows(run.data, check=partial(_check, settings.reward)), settings.checks)
    random = Random(f"questions {run.seed}")  # Not the cold start's, whose answers the model has seen.
    held_out = mix.word_problems(settings.checks, Random(0), held_out=True)  # The same for all runs.
    return mix.word_problems(QUESTIONS, random, held_out=False), held_out


def _check(reward: RewardSettings, row: Row) -> None:
    check_question(row)
    if reward.weights.content and not (row.answers if reward.content.endswith("match") else reference_of(row)):
        raise MindpaceError(f"the content reward {reward.content!r} needs the row's answer")


def _is_worked(row: Row) -> bool:
    """The cold start reads only words, and would learn to guess what a sound is like."""
    return row.messages[-1].role == "assistant" and not row.has_sound
