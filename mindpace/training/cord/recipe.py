"""Speaks the questions, distils the model's reading of them into its hearing, and reports the gap that is left."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Self

from pydantic import Field, model_validator

from mindpace.formulation.checkpoint import DEFAULT_MODEL, SHIPPED, Lora
from mindpace.measures import proportion
from mindpace.training.brain import hearing_network
from mindpace.training.cord import speech, sums
from mindpace.training.cord.learning import Distilling, distil
from mindpace.training.evaluation.answering import Sound
from mindpace.training.evaluation.gap import reduction
from mindpace.training.evaluation.scoring import is_right
from mindpace.training.outcome import conclude
from mindpace.training.policy.optimise import check_question, roller_for
from mindpace.training.policy.rollouts import Roller
from mindpace.training.rewards.judge import JudgeChoice
from mindpace.training.rows import Row, divided, read_rows, write_rows
from mindpace.training.run import Run
from mindpace.training.settings import Size


class Settings(Distilling):
    base: str = DEFAULT_MODEL
    lora: Lora = Lora()
    hear: bool | None = True
    group_size: int = Field(4, ge=2, le=256)
    temperature: float = Field(1.5, gt=0)
    takes: int = Field(ge=1, le=100)
    """Recordings that are made of each question that has none."""
    sums: int | None = Field(None, ge=1, le=sums.COUNT)
    """How many of the built-in questions to use without --data. None is all."""
    judge: JudgeChoice = JudgeChoice()
    """Without one, final answers must match."""

    @model_validator(mode="after")
    def _learns(self) -> Self:
        if not (self.token_weight or self.sequence_weight):
            raise ValueError("token_weight and sequence_weight are both 0")
        return self


SIZES: dict[Size, Settings] = {
    "tiny": Settings(steps=1, batch_size=1, group_size=2, thought_tokens=6, max_tokens=6, checks=0, takes=1, sums=6),
    "cpu": Settings(
        steps=100,
        batch_size=4,
        learning_rate=3e-4,
        final_rate=0.1,
        betas=(0.9, 0.99),
        precision="bf16",
        checkpoint_every=50,
        max_tokens=24,
        top_k=3,
        takes=4,
    ),
    "paper": Settings(
        base="Qwen/Qwen2-Audio-7B-Instruct",
        lora=Lora(rank=64, alpha=128),
        steps=3000,
        batch_size=32,
        learning_rate=3e-5,
        precision="bf16",
        checkpoint_every=500,
        max_tokens=200,
        checks=128,
        takes=1,
    ),
}
STARTS = SHIPPED


def train(run: Run[Settings]) -> None:
    settings = run.settings
    given = read_rows(run.data, check=_check) if run.data else None
    network = hearing_network(run, settings.base, settings.lora)
    every = _spoken(run, given)
    rows, checks = divided(every, settings.checks)
    tests = [row for row in [row for row in every if row.split == "test"] or checks if row.answers]
    roller = roller_for(network, settings, voice=None)
    with settings.judge.open(run.device.type) if settings.judge.named else nullcontext() as judge:
        text, audio = _right(roller, tests, "typed"), _right(roller, tests, "alone")
        distil(run, network, roller, rows, checks, judge, settings)
    if not tests:
        return
    right = {"text_before": text, "audio_before": audio}
    right |= {"text": _right(roller, tests, "typed"), "audio": _right(roller, tests, "alone")}
    figures = {name: proportion(sum(each), len(each)) for name, each in right.items()}
    if cut := reduction(text, audio, right["audio"]):
        figures["gap_reduction"] = cut
    conclude(run, {name: (estimate, len(tests)) for name, estimate in figures.items()})


def _check(row: Row) -> None:
    check_question(row)
    speech.check(row)


def _spoken(run: Run[Settings], given: list[Row] | None) -> list[Row]:
    folder, settings = run.out / "data", run.settings
    with run.accelerator.main_process_first():
        if not (folder / sums.QUESTIONS).exists():
            if given is None:
                sums.build(folder, settings.takes, run.seed, settings.sums)
            else:
                rows = speech.spoken(_with_splits(given, settings.checks), folder, settings.takes, run.seed)
                write_rows(folder / sums.QUESTIONS, rows)
    return read_rows(folder / sums.QUESTIONS)


def _with_splits(rows: list[Row], checks: int) -> list[Row]:
    """Before they are spoken, so that no question has takes on both sides. Ids need be unique only in their file."""
    train, validation = divided(rows, checks)
    splits = {"train": train, "validation": validation, "test": [row for row in rows if row.split == "test"]}
    return [
        row.model_copy(update={"split": split, "id": f"{split}-{number}"})
        for split, each in splits.items()
        for number, row in enumerate(each, 1)
    ]


def _right(roller: Roller, rows: Sequence[Row], sound: Sound) -> list[bool]:
    return [bool(is_right(group.row, group.rollouts[0].reply)) for group in roller.roll(rows, sound=sound)]
