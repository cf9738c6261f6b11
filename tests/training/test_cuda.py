"""The loop and the rollouts on a GPU."""

import pytest
import torch

from mindpace.formulation.checkpoint import find
from mindpace.training import journal
from mindpace.training.brain import network_for
from mindpace.training.policy.optimise import PolicySettings, optimise, roller_for
from mindpace.training.run import Options, execute
from tests.training.undecided import RIGHT, ROW

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU"),
    pytest.mark.usefixtures("tone_voice"),
]


@pytest.mark.parametrize("precision", ["no", "bf16"])
def test_a_policy_learns_and_resumes(undecided, tmp_path, precision):
    def reward(groups):
        return [[{"reward": float(each.reply.text == RIGHT)} for each in group.rollouts] for group in groups]

    def train(run):
        network = network_for(run, find(str(undecided)), run.settings, None)
        assert all(weight.is_cuda for weight in network.parameters())
        optimise(run, network, roller_for(network, run.settings, voice=None), [ROW] * 4, [ROW], reward, run.settings)

    sizes = {"cpu": PolicySettings(steps=6, batch_size=4, learning_rate=0.01, precision=precision, log_every=1)}
    execute("policy", sizes, train, Options(tmp_path))
    execute("policy", sizes, train, Options(tmp_path, resume=True, assignments=["steps=8"]))
    before, first, *_, last = journal.read(tmp_path)
    assert (before["held_out_reward"], last["held_out_reward"], last["step"]) == (0, 1, 8)
    assert first["clipped"] < 0.01  # The update sees the probabilities that the draws had.
