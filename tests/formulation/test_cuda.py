"""The torch back end on a GPU, against itself on the CPU."""

import numpy as np
import pytest
import torch

from mindpace.core.conversation import Frame
from mindpace.core.steps import finish
from mindpace.formulation.cache import Cache, Text
from tests.formulation import tiny_models as tiny
from tests.formulation.gpu_speed import random_smollm
from tests.formulation.replies import Local, reply

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def conversation(model):
    """The logits of two lanes that fork, rewind and move, after a prompt with a frame of sound."""
    width = model.network.language_model.config.hidden_size
    prompt = [*range(10, 50), Frame(np.linspace(-0.1, 0.1, width, dtype=np.float32))]
    cache, logits = Cache(model), []
    for speech, thought in [([5], [6]), ([5, 7], [6, 8, 9]), ([6, 8, 5], [6, 8, 9, 9]), ([7], [6, 8, 9, 9, 5])]:
        lanes = {"speaker": prompt + speech, "thinker": prompt + thought}
        logits += finish(cache.follow({lane: Text(text, [len(text) - 1]) for lane, text in lanes.items()})).values()
    return np.concatenate(logits)


def test_a_full_size_model_gives_the_cpus_logits(load, tmp_path):
    checkpoint = random_smollm(tmp_path, "360M")
    wanted = conversation(load(checkpoint, "fp32"))
    for precision, tolerance in {"fp32": 1e-4, "bf16": 0.06}.items():
        assert np.abs(conversation(load(checkpoint, precision, "cuda")) - wanted).mean() < tolerance * wanted.std()


def test_a_trained_model_thinks_and_replies(load, taught):
    writer = reply(Local(load(taught, None, "cuda")), tiny.ask(tiny.PROBLEM, think="speak-first"))
    assert (writer.text, writer.thought.strip()) == (f"{tiny.OPENING} {tiny.ANSWER}", "\n".join(tiny.STEPS))
