"""Mid-training on audio and text, a cold start on dialogues, and then RL against a judge's preferences."""

from collections.abc import Sequence
from functools import partial
from random import Random

from mindpace.formulation.checkpoint import DEFAULT_MODEL, SHIPPED, Lora
from mindpace.measures import mean_share, proportion
from mindpace.training.brain import listen, starting_network
from mindpace.training.evaluation.questions import asked
from mindpace.training.joint import JointSettings, tune_jointly
from mindpace.training.outcome import conclude
from mindpace.training.pace import segments
from mindpace.training.policy.optimise import PolicySettings, Reference, Score, optimise, roller_for, write_samples
from mindpace.training.policy.rollouts import Group, Roller
from mindpace.training.rewards.candidate import Candidate
from mindpace.training.rewards.judge import Judge, JudgeChoice
from mindpace.training.rewards.pairwise import pairwise_reward
from mindpace.training.rewards.prompting import Prompts
from mindpace.training.rlhf import data, judge_training
from mindpace.training.rlhf.data import Amounts
from mindpace.training.rlhf.judge_training import JudgeTraining
from mindpace.training.rows import Row, read_rows
from mindpace.training.run import Run
from mindpace.training.settings import Size
from mindpace.training.tuning import COLD_START, TuningSettings, check_length, tune


class Settings(PolicySettings):
    base: str = DEFAULT_MODEL
    lora: Lora = Lora()
    judge: JudgeChoice = JudgeChoice()
    judge_training: JudgeTraining
    """For when no judge is named."""
    mid: JointSettings | None
    cold_start: TuningSettings | None
    built_in: Amounts


SMALLEST = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUICK = {"betas": (0.9, 0.99), "precision": "bf16", "final_rate": 0.1}
SIZES: dict[Size, Settings] = {
    "tiny": Settings(
        base=SMALLEST,
        lora=Lora(rank=4, first_layer=26),
        steps=2,
        batch_size=1,
        group_size=2,
        max_tokens=8,
        checks=1,
        judge_training=JudgeTraining(steps=8, batch_size=1, learning_rate=5e-3, lora=Lora(rank=4, first_layer=26)),
        mid=JointSettings(steps=1, batch_size=1),
        cold_start=TuningSettings(steps=1, batch_size=1, pack_tokens=64),
        built_in=Amounts(clips=1, problems=1, conversations=2, pairs=8, tests=2),
    ),
    "cpu": Settings(
        steps=20,
        batch_size=6,
        group_size=5,
        updates=2,
        learning_rate=2e-4,
        log_every=2,
        checkpoint_every=10,
        max_tokens=48,
        judge_training=JudgeTraining(steps=260, batch_size=4, checkpoint_every=65, lora=Lora(first_layer=8), **QUICK),
        mid=JointSettings(steps=15, batch_size=4, learning_rate=1e-4, **QUICK),
        cold_start=TuningSettings(steps=12, batch_size=3, learning_rate=1e-4, **QUICK),
        built_in=Amounts(clips=60, problems=60, conversations=200, pairs=1040, tests=100),
        **QUICK,
    ),
    "paper": Settings(
        base="Qwen/Qwen2.5-Omni-7B",
        lora=Lora(rank=64, alpha=128),
        steps=500,
        batch_size=32,
        learning_rate=1e-5,
        precision="bf16",
        checkpoint_every=50,
        thought_tokens=512,
        max_tokens=256,
        checks=128,
        judge_training=JudgeTraining(base="Qwen/Qwen2.5-7B-Instruct", steps=1000, learning_rate=1e-4, precision="bf16"),
        mid=JointSettings(steps=2000, batch_size=32, learning_rate=1e-4, precision="bf16"),
        cold_start=TuningSettings(steps=500, batch_size=8, learning_rate=1e-4, pack_tokens=1024, precision="bf16"),
        built_in=Amounts(clips=50_000, problems=20_000, conversations=2000, pairs=16_000, tests=100),
    ),
}
STARTS = SHIPPED


def train(run: Run[Settings]) -> None:
    settings, random = run.settings, Random(run.seed)
    own = data.read(run.data) if run.data else None
    network = starting_network(run, settings.base, settings.lora)
    if run.data:
        read_rows(run.data, check=partial(check_length, network))
    rows = data.gather(run, own, settings.built_in, hears=bool(network.ears and settings.mid), random=random)
    if any(row.has_sound for row in own or ()) and settings.hear is not False:
        listen(network)
    choice = settings.judge
    if not choice.named:
        prompts = Prompts(choice.prompts or None)
        folder = judge_training.teach(run, *rows.pairs, prompts, settings.judge_training)
        choice = choice.model_copy(update={"model": str(folder)})
    with choice.open(run.device.type) as judge:
        if settings.mid and rows.reasoning[0]:
            tune_jointly(run, network, *rows.reasoning, settings.mid, "mid")
        if settings.cold_start and rows.dialogues[0]:
            teach = partial(segments.lessons, network.chat, network.capacity, random=random)
            tune(run, network, *rows.dialogues, teach, settings.cold_start, COLD_START)
        roller = roller_for(network, settings, voice=None)
        contest = Contest(judge, roller, Reference(network))
        requests, checks = rows.requests
        optimise(run, network, roller, requests, checks[: settings.checks], contest.score, settings)
        _conclude(run, contest, rows)


class Contest:
    """Sets each reply against the one that the cold-start model gives."""

    def __init__(self, judge: Judge, roller: Roller, reference: Reference) -> None:
        self.judge = judge
        self.roller = roller
        self._reference = reference

    def rivals(self, groups: Sequence[Group]) -> list[str]:
        with self._reference.in_use():
            return [each.rollouts[0].styled for each in self.roller.roll([group.row for group in groups])]

    def score(self, groups: Sequence[Group]) -> list[list[Score]]:
        return [
            [{"reward": self.verdict(group.row, rollout.styled, rival)} for rollout in group.rollouts]
            for group, rival in zip(groups, self.rivals(groups), strict=True)
        ]

    def verdict(self, row: Row, reply: str, rival: str) -> float | None:
        history = [turn.as_message() for turn in asked(row)]
        return pairwise_reward(self.judge, history, Candidate(reply), Candidate(rival), row.rubric)


def _conclude(run: Run[Settings], contest: Contest, rows: data.Rows) -> None:
    if not run.accelerator.is_main_process:
        return
    groups = contest.roller.roll(rows.tests)
    rivals = contest.rivals(groups)
    wins = [
        contest.verdict(each.row, each.rollouts[0].styled, rival) for each, rival in zip(groups, rivals, strict=True)
    ]
    write_samples(
        run, "test", groups, [{"cold_start": rival, "reward": win} for rival, win in zip(rivals, wins, strict=True)]
    )
    agreed = [
        contest.verdict(row, row.messages[-1].content, row.rejected.content) == 1
        for row in rows.pairs[1]
        if row.rejected
    ]
    known = [win for win in wins if win is not None]
    figures = {"judge_pair_accuracy": (proportion(sum(agreed), len(agreed)), len(agreed))} if agreed else {}
    conclude(run, figures | ({"win_rate": (mean_share(known), len(known))} if known else {}))
    print(f"{contest.judge.unparsable} of the judge's {contest.judge.asked} verdicts could not be read")
