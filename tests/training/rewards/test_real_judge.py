"""A real judge: the default model, or what MINDPACE_MODEL or MINDPACE_LLM_URL names. `-s` prints its verdicts."""

import pytest

from mindpace.core.conversation import Message
from mindpace.runtime.config import Config
from mindpace.training.rewards.candidate import Candidate
from mindpace.training.rewards.content import judged_match_reward
from mindpace.training.rewards.judge import open_judge
from mindpace.training.rewards.pairwise import pairwise_reward

CASES = [  # A question, its answer, and a wrong one.
    ("What is the capital of France?", "Paris", "Rome"),
    ("What is 3 plus 4?", "seven", "twelve"),
    ("What colour is a ripe banana?", "yellow", "blue"),
    ("Which day comes after Monday?", "Tuesday", "Friday"),
]


@pytest.mark.models
def test_a_real_model_gives_verdicts_that_can_be_read():
    with open_judge(Config()) as judge:
        for question, answer, mistake in CASES:
            history, replies = [Message("", "user", question)], [f"It is {answer}.", f"It is {mistake}."]
            grades = [judged_match_reward(judge, history, reply, answer) for reply in replies]
            share = pairwise_reward(judge, history, *map(Candidate, replies))
            print(f"{question} Right and wrong reply: {grades}; the right one's share of the pair: {share}")
    print(f"{judge.unparsable} of {judge.asked} verdicts could not be read")
    assert judge.unparsable <= judge.asked / 4
