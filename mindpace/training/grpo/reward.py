"""The three-part reward of a spoken rollout."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Literal

from pydantic import Field, field_validator

from mindpace.errors import MindpaceError
from mindpace.formulation.recogniser import Recogniser
from mindpace.training.evaluation.questions import reference_of
from mindpace.training.grpo.timing import Timing
from mindpace.training.policy.optimise import Reward, Score
from mindpace.training.policy.rollouts import Group, Rollout
from mindpace.training.rewards import content
from mindpace.training.rewards.acoustic import HumanReference, prosody_reward
from mindpace.training.rewards.candidate import Candidate
from mindpace.training.rewards.embedding import Embedder
from mindpace.training.rewards.judge import Judge, JudgeChoice
from mindpace.training.rewards.latency import smooth_latency_reward, stepped_latency_reward
from mindpace.training.rewards.preference import RewardModel
from mindpace.training.rewards.rubric import EVEN, Rubric, rubric_reward
from mindpace.training.rewards.total import Weights, preset, total_reward
from mindpace.training.settings import Section

Part = Callable[[Group, Rollout, Candidate], float | None]


class RewardSettings(Section):
    weights: Weights = Weights(0.6, 0.25, 0.3)
    content: Literal["exact-match", "heard-match", "similarity", "judge"] = "exact-match"
    prosody: Literal["acoustic", "reward-model", "rubric"] = "acoustic"
    prosody_from: str = ""
    """The human reference, the reward model's folder or the rubric. The first and the last have a default."""
    latency: Literal["smooth", "stepped"] = "smooth"
    alpha: float = Field(1.0, gt=0)
    judge: JudgeChoice = JudgeChoice()

    @field_validator("weights", mode="before")
    @classmethod
    def _by_name(cls, weights: object) -> object:
        return preset(weights) if isinstance(weights, str) else weights


@contextmanager
def open_reward(settings: RewardSettings, timing: Timing, recogniser: Recogniser) -> Iterator[Reward]:
    with ExitStack() as stack:
        judge = cache(lambda: stack.enter_context(settings.judge.open()))
        rate_content, rate_prosody = _content(settings, recogniser, judge), _prosody(settings, judge)

        def score(group: Group, rollout: Rollout, seconds: float | None) -> Score:
            said = Candidate(rollout.styled, rollout.audio)
            seconds = None if said.mute else seconds  # A quick grunt is no reply.
            smooth = settings.latency == "smooth"
            parts = {
                "content": rate_content(group, rollout, said),
                "prosody": rate_prosody(group, rollout, said),
                "latency": smooth_latency_reward(seconds, settings.alpha)
                if smooth
                else stepped_latency_reward(seconds),
            }
            return {
                "reward": total_reward(settings.weights, **parts),
                **parts,
                "first_packet_ms": None if seconds is None else 1000 * seconds,
                "pitch_semitones": said.prosody.semitones if said.prosody else None,
            }

        yield lambda groups: [list(map(partial(score, group), group.rollouts, timing(group))) for group in groups]


def _content(settings: RewardSettings, recogniser: Recogniser, judge: Callable[[], Judge]) -> Part:
    match settings.content:
        case "exact-match":
            return lambda group, rollout, said: content.exact_match_reward(rollout.reply, group.row)
        case "heard-match":
            return lambda group, rollout, said: content.exact_match_reward(
                replace(rollout.reply, text=content.heard_in(recogniser, *said.clips)), group.row
            )
        case "similarity":
            embed = Embedder()
            return lambda group, rollout, said: content.similarity_reward(embed, said.words, reference_of(group.row))
        case "judge":
            opened = judge()
            return lambda group, rollout, said: content.judged_match_reward(
                opened, group.question.messages, said.words, reference_of(group.row)
            )


def _prosody(settings: RewardSettings, judge: Callable[[], Judge]) -> Part:
    file = Path(settings.prosody_from) if settings.prosody_from else None
    match settings.prosody:
        case "acoustic":
            human = HumanReference.read(file) if file else None
            return lambda group, rollout, said: prosody_reward(said.prosody, human)
        case "reward-model":
            if file is None:
                raise MindpaceError("reward.prosody_from must name the folder that `train reward-model` wrote")
            model = RewardModel.load(file)
            return lambda group, rollout, said: model.reward(said.prosody)
        case "rubric":
            opened, rubric = judge(), Rubric.read(file) if file else EVEN
            return lambda group, rollout, said: rubric_reward(opened, group.question.messages, said, rubric)
