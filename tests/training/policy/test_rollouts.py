from collections import Counter
from random import Random

import numpy as np
import pytest
import torch

from mindpace.core.steps import finish
from mindpace.errors import MindpaceError
from mindpace.formulation.attention import GROUPED
from mindpace.formulation.cache import Cache, Text
from mindpace.formulation.checkpoint import find
from mindpace.formulation.network import Network
from mindpace.formulation.torch_model import LearningModel
from mindpace.runtime.config import Config
from mindpace.training.evaluation.answering import Answerer
from mindpace.training.packing import Tree
from mindpace.training.policy import shared_cache
from mindpace.training.policy.optimise import PolicySettings, Reference, roller_for
from mindpace.training.policy.sampler import Sampler
from mindpace.training.policy.shared_cache import SharedCache
from tests.scripted import WORD_SECONDS
from tests.training.undecided import LONG, RIGHT, ROW, SHORT, WRONG

pytestmark = pytest.mark.usefixtures("tone_voice")


@pytest.fixture
def network(undecided):
    return Network(find(str(undecided)), attention=GROUPED)


def roller(network, voice="tones", **settings):
    return roller_for(network, PolicySettings(steps=1, **settings), voice=voice)


def written(group):
    return [(rollout.reply.thought.strip(), rollout.reply.text) for rollout in group.rollouts]


@pytest.mark.parametrize("seed", range(3))
def test_a_shared_cache_gives_each_text_the_logits_that_it_would_get_alone(network, undecided, seed, monkeypatch):
    monkeypatch.setattr(shared_cache, "PASS_TOKENS", 7)
    random, shared = Random(seed), SharedCache(LearningModel(network))
    alone = Cache(LearningModel(Network(find(str(undecided)))))
    texts = [[5]]
    for _ in range(6):
        start = [random.choice(texts)[: random.randint(1, 20)] for _ in range(4)]
        texts += (new := [[*each, *random.choices(range(5, 8), k=random.randint(0, 6))] for each in start])
        asked = [Text(each, sorted({random.randrange(len(each)), len(each) - 1})) for each in new]
        nodes = [shared.ask(text) for text in asked]
        shared.run()
        for text, each in zip(asked, nodes, strict=True):
            expected = finish(alone.follow({"speaker": text}))["speaker"]
            np.testing.assert_allclose(shared.logits(each), expected, atol=2e-4)


def test_draws_follow_the_tempered_distribution():
    sampler = Sampler(Tree(), 0.5, Random(0))
    logits = np.array([np.log(3), -100, 0], np.float32)
    counts = Counter(sampler([1], logits) for _ in range(2000))
    assert counts.keys() == {0, 2}
    assert counts[0] == pytest.approx(1800, abs=40)
    assert {draw.token: np.exp(draw.log_prob) for draw in sampler.draws} == pytest.approx({0: 0.9, 2: 0.1})
    with pytest.raises(MindpaceError, match="not finite"):
        sampler([1], logits * np.nan)


@pytest.mark.parametrize("think", ["off", "full"])
def test_a_greedy_rollout_is_the_reply_that_a_call_gets(network, think):
    rolling = roller(network, think=think)
    answerer = Answerer(rolling.brains, Config(), max_tokens=64)
    assert rolling.roll([ROW])[0].rollouts[0].reply == answerer.answer(answerer.question(ROW, think))


def test_each_rollout_has_its_own_words_sound_and_work(network):
    (group,) = roller(network).roll([ROW], 24, 1)
    assert set(written(group)) >= {(thought, reply) for thought in (LONG, SHORT) for reply in (RIGHT, WRONG)}
    for rollout in group.rollouts:
        if rollout.reply.text in (RIGHT, WRONG):
            assert len(rollout.audio) / 16_000 == pytest.approx(4 * WORD_SECONDS, abs=0.01)
            assert rollout.work.before.thought_tokens == rollout.thought_tokens > 0
            assert 0 < rollout.work.before.reply_tokens < rollout.reply_tokens


@pytest.mark.parametrize("think", ["full", "speak-first"])
def test_the_update_sees_the_probabilities_that_the_draws_had(network, think):
    (group,) = roller(network, think=think).roll([ROW], 6, 1.3)
    draws = [draw for rollout in group.rollouts for draw in rollout.draws]
    again = group.tree.log_probs(network, [(draw.node, draw.token) for draw in draws], 1.3)
    assert again.tolist() == pytest.approx([draw.log_prob for draw in draws], abs=1e-3)


def test_a_group_does_not_depend_on_what_runs_beside_it(network):
    together = roller(network, voice=None).roll([ROW, ROW], 6, 1, seeds=[1, 2])
    (alone,) = roller(network, voice=None, at_once=1).roll([ROW], 6, 1, seeds=[2])
    assert written(alone) == written(together[1]) != written(together[0])
    assert alone.rollouts[0].audio is alone.rollouts[0].work is None


def test_the_reference_is_the_model_as_it_was(network):
    def logits():
        tree = Tree()
        with torch.autocast("cpu", torch.bfloat16):
            return tree.logits(network, tree.add([5, 6]))

    reference, before = Reference(network), logits()
    for weight in filter(lambda weight: weight.requires_grad, network.parameters()):
        weight.data += 0.1
    with torch.autocast("cpu", torch.bfloat16):  # Which keeps copies of the weights until it ends.
        after = logits()
        with reference.in_use():
            assert logits().equal(before)
        assert logits().equal(after)
    assert not after.equal(before)
