"""GRPO's reward: the form of an output, its verdict, and a judge's grade for its reasoning."""

import re
from collections.abc import Mapping, Sequence
from statistics import fmean

from mindpace.core.conversation import Message
from mindpace.formulation.evidence import Finding, parse_parts
from mindpace.training.hir_sdd.samples import Sample
from mindpace.training.hir_sdd.traces import CHANGES, reasoning_rows
from mindpace.training.policy.optimise import Score
from mindpace.training.policy.rollouts import Group, Rollout
from mindpace.training.rewards.candidate import Candidate
from mindpace.training.rewards.judge import Judge
from mindpace.training.rewards.rubric import Criterion, Rubric, rubric_reward
from mindpace.training.rewards.verdicts import TOP_GRADE

QUESTIONS = {
    "coverage": "Does the reply cover all that the listener noted?",
    "relevance": "Does it keep to what the listener noted, and invent nothing?",
    "consistency": "Do its cues and its verdict follow from its reasoning?",
    "usefulness": "Could a person check its reasons by ear?",
}
RUBRIC = Rubric(
    criteria={name: Criterion(question=text, weight=1 / len(QUESTIONS)) for name, text in QUESTIONS.items()}
)
# How a thought speaks of each cue.
MENTIONS = {
    "lack_of_fluency": r"fluen|stumbl|choppy",
    "unnatural_pauses": r"no pause belongs|(odd|unnatural|strange|long) pause",
    "uniform_word_pauses": r"equal|uniform|evenly",
    "unusual_intonation": r"intonation|melody",
    "low_style_variation": r"flat|monoton|emotionless",
    "wrong_stress": r"stress",
    "mispronunciation": r"pronounc|pronunc",
    "unusual_accent": r"accent",
    "atypical_timbre": r"timbre|metallic|robotic",
    "too_fast": r"rushed|too fast|hurried",
    "misread_abbreviation": r"abbreviation|acronym",
    "typo_read_aloud": r"typo",
    "repeated_words": r"repeat|repetition",
}


def total(formed: bool, correct: bool, grade: float) -> float:
    return 0.2 * formed + 0.7 * correct + 0.1 * grade / TOP_GRADE


def finding_of(rollout: Rollout, thought_limit: int) -> Finding | None:
    """The writer closes a thought that reaches its limit, which is no credit to the model."""
    if rollout.reply.cut_short or rollout.thought_tokens >= thought_limit:
        return None
    return parse_parts(rollout.reply.thought, rollout.styled)


def grade(finding: Finding | None, sample: Sample, judge: Judge | None) -> float | None:
    """From 0 to 10. None if the judge's grade cannot be read."""
    if finding is None:
        return 0
    if judge is None:
        return TOP_GRADE * fmean(_by_rule(finding, sample))
    noted = " ".join(str(row.messages[-1].thought) for row in reasoning_rows(sample))
    asked = f"Is this voice real or fake, and why? A listener noted: {noted}"
    said = f"{finding.thought} Cues: {', '.join(finding.cues) or 'none'}. It is {'fake' if finding.fake else 'real'}."
    share = rubric_reward(judge, [Message("", "user", asked)], Candidate(said), RUBRIC)
    return None if share is None else TOP_GRADE * share


def score(
    samples: Mapping[str, Sample], judge: Judge | None, thought_limit: int, groups: Sequence[Group]
) -> list[list[Score]]:
    """`samples` are by their rows' ids."""

    def one(sample: Sample, rollout: Rollout) -> Score:
        finding = finding_of(rollout, thought_limit)
        formed, right = finding is not None, finding is not None and finding.fake == sample.fake
        graded = grade(finding, sample, judge)
        reward = None if graded is None else total(formed, right, graded)
        return {"reward": reward, "formed": formed, "right": right, "grade": graded}

    return [[one(samples[group.row.id], rollout) for rollout in group.rollouts] for group in groups]


def _by_rule(finding: Finding, sample: Sample) -> tuple[float, ...]:
    """The four criteria as shares, by the words of the thought. The last stands for usefulness."""
    thought = finding.thought.lower()
    said = {cue for cue, words in MENTIONS.items() if re.search(words, thought)}
    listed = {*finding.cues} & MENTIONS.keys()
    true = listed if sample.cues is None else sample.cues & MENTIONS.keys()
    changes = {change for change, sentence in CHANGES.items() if sentence.lower() in thought}
    sentences = re.findall(r"\w[^.!?]*", thought)
    return (
        len(said & true) / len(true) if true else 1,
        len(said & true) / len(said) if said else 1,
        said == listed,
        changes == {sample.change} - {""} and len(set(sentences)) == len(sentences),
    )
