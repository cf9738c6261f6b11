"""The three-part reward of a spoken rollout."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, partial
from itertools import accumulate
from pathlib import Path
from typing import Literal

from pydantic import Field, field_validator

from mindpace.errors import MindpaceError
from mindpace.formulation.recogniser import Recogniser
from mindpace.training.evaluation.questions import reference_of
from mindpace.training.evaluation.scoring import expected_numbers, stated_number
from mindpace.training.grpo.timing import Timing
from mindpace.training.policy.optimise import Reward, Score
from mindpace.training.policy.rollouts import Group, Rollout
from mindpace.training.rewards import content
from mindpace.training.rewards.acoustic import HumanReference, prosody_reward
from mindpace.training.rewards.candidate import Candidate
from mindpace.training.rewards.embedding import Embedder
from mindpace.training.rewards.judge import Judge, JudgeChoice
from mindpace.training.rewards.latency import smooth_latency_reward, stepped_latency_reward
from mindpace.training.rewards.pairwise import pairwise_reward
from mindpace.training.rewards.preference import RewardModel
from mindpace.training.rewards.rubric import EVEN, Rubric, rubric_reward
from mindpace.training.rewards.total import Weights, preset, total_reward
from mindpace.training.rows import Row
from mindpace.training.settings import Location, Section

Part = Callable[[Group, Rollout, Candidate], float | None]


class RewardSettings(Section):
    weights: Weights = Weights(0.6, 0.25, 0.8)
    content: Literal["exact-match", "heard-match", "word-accuracy", "similarity", "judge"] = "exact-match"
    prosody: Literal["acoustic", "reward-model", "rubric", "pairwise"] = "acoustic"
    prosody_from: Location = ""
    """The human reference, the reward model's folder or the rubric. The first and the last have a default."""
    latency: Literal["smooth", "stepped"] = "smooth"
    wait_for: Literal["first-sound", "answer"] = "first-sound"
    alpha: float = Field(1.0, gt=0)
    judge: JudgeChoice = JudgeChoice()

    @field_validator("weights", mode="before")
    @classmethod
    def _by_name(cls, weights: object) -> object:
        return preset(weights) if isinstance(weights, str) else weights


@contextmanager
def open_reward(settings: RewardSettings, timing: Timing, recogniser: Recogniser, device: str) -> Iterator[Reward]:
    with ExitStack() as stack:
        judge = cache(lambda: stack.enter_context(settings.judge.open(device)))
        rate_content, rate_prosody = _content(settings, recogniser, judge), _prosody(settings, judge)
        smooth = partial(smooth_latency_reward, alpha=settings.alpha)
        rate_latency = smooth if settings.latency == "smooth" else stepped_latency_reward

        def score(group: Group, rollout: Rollout, seconds: float | None) -> Score:
            said = Candidate(rollout.styled, rollout.audio)
            first = None if said.mute else seconds  # A quick grunt is no reply.
            answer = None if first is None else first + _answer_starts(group.row, rollout)
            parts = {
                "content": rate_content(group, rollout, said),
                "prosody": rate_prosody(group, rollout, said),
                "latency": rate_latency(first if settings.wait_for == "first-sound" else answer),
            }
            return {
                "reward": total_reward(settings.weights, **parts),
                **parts,
                "first_packet_ms": first and 1000 * first,
                "answer_ms": answer and 1000 * answer,
                "pitch_semitones": said.prosody.semitones if said.prosody else None,
            }

        yield lambda groups: [list(map(partial(score, group), group.rollouts, timing(group))) for group in groups]


def _answer_starts(row: Row, rollout: Rollout) -> float:
    """In seconds of the reply's sound: at the number that it states, or else at its last word."""
    said = "".join(word.text for word in rollout.words)
    stated = stated_number(row, said) if expected_numbers(row) else None
    ends = accumulate(len(word.text) for word in rollout.words)
    later = (word for word, end in zip(rollout.words, ends, strict=True) if stated and end > stated.start)
    return next(later, rollout.words[-1]).start if rollout.words else 0.0


def _content(settings: RewardSettings, recogniser: Recogniser, judge: Callable[[], Judge]) -> Part:
    match settings.content:
        case "exact-match":
            return lambda group, rollout, said: content.exact_match_reward(rollout.reply, group.row)
        case "heard-match":
            return lambda group, rollout, said: content.exact_match_reward(
                replace(rollout.reply, text=content.heard_in(recogniser, *said.clips)), group.row
            )
        case "word-accuracy":
            return lambda group, rollout, said: content.intelligibility_reward(
                recogniser, said.clips[0], reference_of(group.row)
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
        case "pairwise":
            return partial(_against_a_neighbour, judge())


def _against_a_neighbour(judge: Judge, group: Group, rollout: Rollout, said: Candidate) -> float | None:
    rival = group.rollouts[group.rollouts.index(rollout) - 1]
    return pairwise_reward(judge, group.question.messages, said, Candidate(rival.styled, rival.audio), group.row.rubric)
