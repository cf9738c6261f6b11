"""Writes traces, learns the right ones, learns to prefer them to wrong ones, and may end with GRPO."""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Literal

from pydantic import Field

from mindpace.errors import MindpaceError
from mindpace.formulation.checkpoint import DEFAULT_MODEL, SHIPPED, Lora
from mindpace.formulation.network import Network
from mindpace.measures import Estimate, proportion
from mindpace.training.brain import hearing_network
from mindpace.training.listening import reasoning
from mindpace.training.llt import learning
from mindpace.training.llt.describers import DescriptionSettings
from mindpace.training.llt.items import Preparing, read_items
from mindpace.training.llt.learning import DpoSettings, SftSettings
from mindpace.training.llt.preparation import FOLDER, PREPARING, Preparation, Writing
from mindpace.training.outcome import conclude
from mindpace.training.policy.optimise import PolicySettings, Score, optimise, roller_for, write_samples
from mindpace.training.policy.rollouts import Group, Roller
from mindpace.training.rewards.content import exact_match_reward
from mindpace.training.rows import Row, Split
from mindpace.training.run import Run
from mindpace.training.settings import Size
from mindpace.training.teachers import TeacherChoice


class Settings(DpoSettings, Writing):
    """The loop's settings are those of DPO."""

    base: str = DEFAULT_MODEL
    lora: Lora = Lora()
    stages: tuple[Literal[Preparing, "sft", "dpo", "grpo"], ...] = Field((*PREPARING, "sft", "dpo"), min_length=1)
    scenes: int = Field(ge=1, le=100_000)
    """How many to make for training, without --data."""
    tests: int = Field(200, ge=0)
    """Test questions that are answered before training and after each stage of it."""
    sft: SftSettings
    grpo: PolicySettings
    """Its limits on tokens also hold for the test questions."""


QUICK = {"betas": (0.9, 0.99), "precision": "bf16", "final_rate": 0.1}
SIZES: dict[Size, Settings] = {
    "tiny": Settings(
        steps=1,
        batch_size=1,
        scenes=1,
        tests=1,
        checks=0,
        sft=SftSettings(steps=1, batch_size=1, checks=0),
        grpo=PolicySettings(steps=1, batch_size=1, group_size=2, thought_tokens=12, max_tokens=8, checks=1),
    ),
    "cpu": Settings(
        steps=40,
        batch_size=4,
        learning_rate=5e-5,
        checkpoint_every=20,
        scenes=600,
        sft=SftSettings(steps=240, batch_size=4, learning_rate=1e-3, checkpoint_every=80, **QUICK),
        grpo=PolicySettings(steps=20, batch_size=4, learning_rate=5e-5, thought_tokens=160, max_tokens=16, **QUICK),
        **QUICK,
    ),
    "paper": Settings(
        base="Qwen/Qwen2.5-Omni-7B",
        lora=Lora(rank=64, alpha=128),
        # Three passes over 20,000 questions with three pairs each, 255 pairs at a time.
        questions=20_000,
        steps=706,
        batch_size=85,
        micro_batch_size=1,
        learning_rate=5e-7,
        precision="bf16",
        scenes=100_000,
        tests=1000,
        teacher=TeacherChoice(model="Qwen/Qwen3-Next-80B-A3B-Instruct"),
        thinker=TeacherChoice(model="Qwen/Qwen3-Next-80B-A3B-Thinking", think=True, max_tokens=4096),
        at_once=64,
        longest_speech=30,
        description=DescriptionSettings(
            recogniser="openai/whisper-large-v3",
            word_timer="openai/whisper-large-v3",
            captioner=TeacherChoice(model="Qwen/Qwen3-Omni-30B-A3B-Captioner"),
            viewer=TeacherChoice(model="Qwen/Qwen3-VL-32B-Instruct"),
        ),
        # Five passes over 654,000 questions.
        sft=SftSettings(steps=25_547, batch_size=128, micro_batch_size=1, learning_rate=6e-6, precision="bf16"),
        grpo=PolicySettings(
            steps=500, batch_size=32, learning_rate=1e-6, precision="bf16", thought_tokens=1024, max_tokens=128
        ),
    ),
}
STARTS = SHIPPED


def train(run: Run[Settings]) -> None:
    settings = run.settings
    network = cache(lambda: hearing_network(run, settings.base, settings.lora))
    roller = cache(lambda: roller_for(network(), settings.grpo.model_copy(update={"hear": True}), voice=None))
    learns = bool(set(settings.stages) - set(PREPARING))
    source = run.data or run.out / "data" / reasoning.ROWS
    with closing(Preparation(run, settings, settings.stages)) as preparation:
        if run.data:
            preparation.check(source)
        if learns:
            network()  # A model that will not do fails before any teacher is paid.
        if run.accelerator.is_main_process:
            if not source.exists():
                sizes: dict[Split, int] = {
                    "train": settings.scenes,
                    "validation": settings.checks,
                    "test": settings.tests,
                }
                reasoning.build(source.parent, sizes, run.seed)
            if not run.data:
                preparation.check(source)
            preparation.run(source, roller)
        run.accelerator.wait_for_everyone()
    if learns:
        _learn(run, network(), roller, preparation.result(source))


def _learn(run: Run[Settings], network: Network, roller: Callable[[], Roller], files: list[Path]) -> None:
    settings, stages = run.settings, run.settings.stages
    items = [item for item in read_items(files) if item.row.split != "test"]
    tests = list(islice((item.row for item in read_items(files) if item.row.split == "test"), settings.tests))
    choices: dict[str, SftSettings | DpoSettings] = {"sft": settings.sft, "dpo": settings}
    given = {
        name: learning.examples(network, items, each, run.seed) for name, each in choices.items() if name in stages
    }
    for stage, (examples, _) in given.items():
        if not examples:
            raise MindpaceError(
                f"no question has the traces that {stage} needs; {run.out / FOLDER} has what was dropped"
            )
    figures: dict[str, tuple[Estimate, int]] = {}

    def test(stage: str) -> None:
        if tests and run.accelerator.is_main_process:
            figures[f"{stage}_accuracy"] = _accuracy(run, roller(), tests, stage)

    test("base")
    if "sft" in stages:
        learning.sft(run, network, given["sft"], settings.sft)
        test("sft")
    if "dpo" in stages:
        learning.dpo(run, network, given["dpo"], settings)
        test("dpo")
    if "grpo" in stages:
        assert network.ears
        network.ears.adapter.requires_grad_(False)  # A rollout's frames come from serving, without gradients.
        rows, held_out = (
            [item.row for item in items if (item.row.split == "validation") == held] for held in (False, True)
        )
        optimise(run, network, roller(), rows, held_out[: settings.grpo.checks], _reward, settings.grpo, "grpo")
        test("grpo")
    if figures:
        conclude(run, figures)


def _reward(groups: Sequence[Group]) -> list[list[Score]]:
    return [[{"reward": exact_match_reward(each.reply, group.row)} for each in group.rollouts] for group in groups]


def _accuracy(run: Run[Settings], roller: Roller, rows: list[Row], stage: str) -> tuple[Estimate, int]:
    groups = roller.roll(rows)
    scores = [score for (score,) in _reward(groups)]
    write_samples(run, f"test-{stage}", groups, scores)
    return proportion(sum(score["reward"] == 1 for score in scores), len(rows)), len(rows)
