import json
import shutil

import numpy as np
import pytest
import torch
import transformers

from mindpace import models
from mindpace.core.conversation import Message
from mindpace.core.steps import finish
from mindpace.errors import MindpaceError
from mindpace.formulation import backends, ears_export
from mindpace.formulation.cache import Cache, Text
from mindpace.formulation.checkpoint import find
from mindpace.formulation.ears import BLOCK, STEP, Ears, Impression, ears_for, onnx_ears
from mindpace.formulation.encoder import LogMel
from mindpace.formulation.network import Network
from mindpace.formulation.prompt import Prompter
from tests.formulation.tiny_ears import hiss, random_qwen, with_random_ears
from tests.formulation.tiny_models import random_model


@pytest.fixture(scope="module")
def hearing(tmp_path_factory):
    return with_random_ears(tmp_path_factory.mktemp("ears"))


def vectors(frames):
    return np.stack([frame.vector for frame in frames])


def counting(encoded):
    """Ears whose frames hold their own number in the turn."""

    def encode(block, state):
        encoded.append(len(block))
        numbers = (state or 0) + np.arange(len(block) // STEP)
        return numbers, numbers[-1] + 1

    return Ears(encode)


def edited(source, target, **changes):
    described = json.loads((shutil.copytree(source, target) / "model.json").read_text())
    described["config"] |= changes
    (target / "model.json").write_text(json.dumps(described))
    return find(str(target))


@pytest.mark.parametrize(
    "seconds, words, expected",
    [
        (0, True, []),
        (0.3, True, range(4)),
        (1.6, True, range(12, 20)),
        (2.5, True, range(25)),
        (3.2, True, [*range(25), *range(32, 40)]),
        (60, True, range(75)),
        (3.21, False, range(41)),
        (60, False, range(375)),
    ],
)
def test_which_frames_are_read(seconds, words, expected):
    assert [frame.vector for frame in counting([]).frames(hiss(seconds), words=words)] == list(expected)


def test_a_growing_turn_encodes_each_whole_block_once_and_keeps_its_frames():
    encoded, audio = [], hiss(5)
    impression = Impression(counting(encoded))
    early = finish(impression.follow(audio[:50_000], words=True, ended=False))
    paused = finish(impression.follow(audio[:51_200], words=True, ended=True))
    final = finish(impression.follow(audio, words=True, ended=True))
    assert len(early) == 25 and early == paused[:25] == final[:25]
    assert encoded == [BLOCK, 15 * STEP, BLOCK, 13 * STEP]
    assert [frame.vector for frame in final] == [*range(50), *range(55, 63)]


def test_the_encoder_is_whispers_on_whispers_features(hearing):
    audio, checkpoint = hiss(2) * np.linspace(0, 1, BLOCK, dtype=np.float32), find(str(hearing))
    extractor = transformers.WhisperFeatureExtractor(chunk_length=2)
    levels = extractor(audio, sampling_rate=16_000, return_tensors="pt").input_features
    torch.testing.assert_close(LogMel(80)(torch.from_numpy(audio)), levels, atol=1e-3, rtol=0)
    whisper = transformers.WhisperModel.from_pretrained(checkpoint.fetch_encoder()).encoder
    norm, whisper.layer_norm = whisper.layer_norm, torch.nn.Identity()
    expected = norm(whisper(levels).last_hidden_state.reshape(50, 2, -1).mean(dim=1))
    torch.testing.assert_close(Network(checkpoint).ears.encoder(torch.from_numpy(audio)), expected, atol=2e-3, rtol=0)


def test_onnx_gives_the_frames_of_torch(hearing, tmp_path, monkeypatch):
    monkeypatch.setattr(models, "CACHE", tmp_path)
    monkeypatch.setattr(models, "convert", lambda name, module, *arguments: ears_export.export(*arguments))
    fast, reference = onnx_ears(find(str(hearing)), 1), Network(find(str(hearing))).ears.served()
    for seconds in (0.01, 1.3, 2, 5.1):
        expected = vectors(reference.frames(hiss(seconds), words=False))
        assert expected.std() > 0.1
        np.testing.assert_allclose(vectors(fast.frames(hiss(seconds), words=False)), expected, atol=1e-3)


def test_the_adapter_remembers_earlier_blocks(hearing):
    ears = Network(find(str(hearing))).ears.served()
    one, other = (ears.frames(np.concatenate([hiss(2, seed), hiss(1)]), words=False)[25] for seed in (1, 2))
    assert np.abs(one.vector - other.vector).max() > 1e-3


def test_an_adapter_for_another_model_or_encoder_is_refused(hearing, tmp_path):
    wider = random_model(tmp_path / "wider", hidden_size=96)
    for index, changes in enumerate([{"base": str(wider)}, {"ears": None}]):
        with pytest.raises(MindpaceError, match="belong to another model"):
            Network(edited(hearing, tmp_path / str(index), **changes))
    with pytest.raises(MindpaceError, match="is not a Whisper model"):
        Network(edited(hearing, tmp_path / "deaf", ears={"encoder": str(wider)}))


def test_the_setting_overrules_the_checkpoint(hearing, tmp_path):
    eager, plain = find(str(hearing)), find(find(str(hearing)).description.base)
    shy = edited(hearing, tmp_path / "shy", ears=eager.description.ears.model_dump() | {"by_default": False})
    model, deaf = backends.load(eager, 1, "fp32"), backends.load(plain, 1, "fp32")
    asked = [(eager, None), (eager, False), (shy, None), (shy, True)]
    assert [bool(ears_for(checkpoint, model, 1, hear)) for checkpoint, hear in asked] == [True, False, False, True]
    assert ears_for(plain, deaf, 1, None) is None
    with pytest.raises(MindpaceError, match="cannot hear"):
        ears_for(plain, deaf, 1, True)


@pytest.mark.parametrize("kind", ["qwen2_audio", "qwen2_5_omni"])
def test_a_served_turn_of_a_qwen_audio_model_has_the_logits_of_transformers(kind, tmp_path):
    checkpoint, audio = find(str(random_qwen(tmp_path / "qwen", kind))), hiss(2)
    model = backends.load(checkpoint, 1, "fp32")
    frames = ears_for(checkpoint, model, 1, None).frames(audio, words=True)
    tokens = Prompter(model.chat, model.capacity, 1000).build("Hi.", [Message("", "user", "Well?", frames)]).tokens
    logits = finish(Cache(model).follow({"speaker": Text(tokens, [len(tokens) - 1])}))["speaker"]

    at, marked = tokens.index(frames[0]), model.chat.markup(f"<|audio_bos|>{'<|AUDIO|>' * 50}<|audio_eos|>")
    ids = torch.tensor([[*tokens[:at], *marked, *tokens[at + len(frames) :]]])
    levels = LogMel(128)(torch.from_numpy(audio))
    masks = {"attention_mask": torch.ones_like(ids), "feature_attention_mask": torch.ones(1, 200, dtype=torch.long)}
    expected = model.network.merged_whole()(input_ids=ids, input_features=levels, **masks).logits[0, -1:]
    np.testing.assert_allclose(logits, expected.numpy(), atol=1e-4)
