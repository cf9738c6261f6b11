"""Rounds of self-distillation, joint SFT and RL with verifiable rewards, towards reasoning that rests on the sound."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from random import Random
from typing import Literal

from pydantic import Field

from mindpace.errors import MindpaceError
from mindpace.formulation.checkpoint import DEFAULT_MODEL, SHIPPED, Lora
from mindpace.measures import Estimate, proportion
from mindpace.training.brain import listen, starting_network
from mindpace.training.evaluation.answering import transcribed
from mindpace.training.evaluation.scoring import is_right
from mindpace.training.evaluation.thoughts import cites_sound
from mindpace.training.joint import JointSettings, tune_jointly
from mindpace.training.listening import reasoning
from mindpace.training.mgrd import distil
from mindpace.training.outcome import conclude
from mindpace.training.pace import mix
from mindpace.training.policy.optimise import PolicySettings, Score, check_question, optimise, roller_for
from mindpace.training.policy.rollouts import Group, Roller, Rollout
from mindpace.training.rewards.content import exact_match_reward
from mindpace.training.rewards.judge import JudgeChoice
from mindpace.training.rows import Row, divided, read_rows
from mindpace.training.run import Run
from mindpace.training.settings import Size
from mindpace.training.tuning import COLD_START, check_length


class Settings(PolicySettings):
    """The loop's own are those of each round's RL."""

    base: str = DEFAULT_MODEL
    lora: Lora = Lora()
    hear: bool | None = True
    scenes: int = Field(ge=1, le=100_000)
    """How many to make, without --data."""
    problems: int = Field(ge=0)
    """Built-in word problems, as text reasoning."""
    cold_start: JointSettings | None
    worked: int = Field(ge=0)
    """How many of the rows' own traces the cold start gets."""
    rounds: int = Field(3, ge=0)
    questions: int = Field(ge=1)
    """Those about sound that a round samples from."""
    filters: tuple[Literal["correct", "acoustic", "coherent"], ...] = ("correct", "acoustic", "coherent")
    judge: JudgeChoice = JudgeChoice()
    """Of coherence. Without one, a thought must only end, and not repeat itself."""
    sft: JointSettings | None
    rl: bool = True
    solved: tuple[int, int] = (3, 6)
    """RL keeps the questions with at least and at most so many right samples."""
    thought_weight: float = Field(0.2, ge=0, le=1)
    text_share: float = Field(0.25, ge=0)
    """Written questions in RL, for each one about sound."""


QUICK = {"batch_size": 4, "betas": (0.9, 0.99), "precision": "bf16", "final_rate": 0.1}
SIZES: dict[Size, Settings] = {
    "tiny": Settings(
        steps=1,
        batch_size=1,
        group_size=2,
        thought_tokens=12,
        max_tokens=8,
        checks=1,
        scenes=1,
        problems=1,
        cold_start=JointSettings(steps=1, batch_size=1),
        worked=1,
        rounds=1,
        questions=1,
        sft=JointSettings(steps=1, batch_size=1),
        solved=(0, 2),
    ),
    "cpu": Settings(
        steps=6,
        learning_rate=1e-4,
        updates=2,
        max_tokens=32,
        log_every=1,
        scenes=400,
        problems=200,
        cold_start=JointSettings(steps=40, learning_rate=5e-4, **QUICK),
        worked=160,
        questions=48,
        sft=JointSettings(steps=15, learning_rate=2e-4, **QUICK),
        **QUICK,
    ),
    "paper": Settings(
        base="Qwen/Qwen2.5-Omni-7B",
        lora=Lora(rank=64, alpha=128),
        steps=300,
        batch_size=16,
        learning_rate=1e-5,
        precision="bf16",
        checkpoint_every=50,
        thought_tokens=1024,
        max_tokens=128,
        checks=128,
        scenes=20_000,
        problems=5000,
        cold_start=JointSettings(steps=300, learning_rate=1e-4, precision="bf16"),
        worked=5000,
        questions=5000,
        sft=JointSettings(steps=500, learning_rate=5e-5, precision="bf16"),
    ),
}
STARTS = SHIPPED


def train(run: Run[Settings]) -> None:
    settings, random = run.settings, Random(run.seed)
    every = _rows(run)
    rows, checks = divided(every, settings.checks)
    tests = [row for row in every if row.split == "test"] or checks
    spoken = [row for row in rows if row.has_sound]
    written = [row for row in rows if not row.has_sound] + mix.word_problems(settings.problems, random, held_out=False)
    if not spoken:
        raise MindpaceError("no row for training has audio, and this recipe teaches reasoning about sound")
    network = starting_network(run, settings.base, settings.lora)
    if network.ears is None:
        raise MindpaceError(f"{network.description.base} has no ears: start --from a `train align` run")
    if run.data:
        read_rows(run.data, check=partial(check_length, network))
    listen(network)
    roller = roller_for(network, settings, voice=None)
    spoken, checks = ([transcribed(row, roller.brains.recogniser) for row in each] for each in (spoken, checks))
    text, worked_checks = _worked(written), _worked(checks)

    with settings.judge.open(run.device.type) if settings.judge.named else nullcontext() as judge:
        if settings.cold_start and (first := _some(_worked(spoken), settings.worked, random) + text):
            tune_jointly(run, network, first, worked_checks, settings.cold_start, COLD_START)
        results = {"start": _accuracy(roller, tests)}
        keep: dict[str, distil.Filter] = {
            name: each
            for name, each in distil.filters(settings.thought_tokens, judge).items()
            if name in settings.filters
        }
        for number in range(1, settings.rounds + 1):
            name, questions = f"round-{number}", _some(spoken, settings.questions, random)
            found = distil.distil(run, run.out / name, roller, questions, keep, random.getrandbits(32))
            if settings.sft and found.traces:
                tune_jointly(run, network, found.traces + text, worked_checks, settings.sft, f"{name}-sft")
            chosen = within_reach(questions, found.solved, settings.solved)
            chosen += _some([row for row in written if row.answers], round(len(chosen) * settings.text_share), random)
            run.accelerator.print(f"{name} has {len(chosen)} questions for RL")
            if settings.rl and len(chosen) >= settings.updates * run.accelerator.num_processes:
                optimise(
                    run,
                    network,
                    roller,
                    chosen,
                    checks,
                    partial(_score, settings.thought_weight),
                    settings,
                    f"{name}-rl",
                )
            results[name] = _accuracy(roller, tests)
    if run.accelerator.is_main_process:
        network.save(run.out)
    conclude(run, {name: (estimate, len(tests)) for name, estimate in results.items() if estimate})


def verifiable_reward(correct: bool, thought: str, thought_weight: float = 0.2) -> float:
    """For a question about sound. Without the second term, RL shortens thoughts until they are gone."""
    return (1 - thought_weight) * correct + thought_weight * bool(thought.strip())


def within_reach(rows: Sequence[Row], solved: Sequence[int], bounds: tuple[int, int]) -> list[Row]:
    return [row for row, count in zip(rows, solved, strict=True) if bounds[0] <= count <= bounds[1]]


def _score(thought_weight: float, groups: Sequence[Group]) -> list[list[Score]]:
    def score(row: Row, rollout: Rollout) -> Score:
        right = bool(exact_match_reward(rollout.reply, row))
        reward = verifiable_reward(right, rollout.reply.thought, thought_weight if row.has_sound else 0)
        return {"reward": reward, "right": right, "cites_sound": cites_sound(rollout.reply.thought)}

    return [[score(group.row, rollout) for rollout in group.rollouts] for group in groups]


def _accuracy(roller: Roller, rows: Sequence[Row]) -> Estimate | None:
    right = sum(bool(is_right(group.row, group.rollouts[0].reply)) for group in roller.roll(rows))
    return proportion(right, len(rows)) if rows else None


def _rows(run: Run[Settings]) -> list[Row]:
    source, count = run.data or run.out / "data", run.settings.scenes
    with run.accelerator.main_process_first():
        if not run.data and not (source / reasoning.ROWS).exists():
            reasoning.build(source, {"train": count, "validation": max(1, count // 10), "test": count // 2}, run.seed)
    return read_rows(source, check=_check)


def _check(row: Row) -> None:
    check_question(row)
    if not row.answers and (row.has_sound or row.split not in (None, "train")):
        raise MindpaceError("the row needs an `answer`, since its replies are checked")


def _worked(rows: Sequence[Row]) -> list[Row]:
    return [row for row in rows if row.messages[-1].thought]


def _some(rows: Sequence[Row], count: int, random: Random) -> list[Row]:
    return random.sample(rows, min(count, len(rows)))
