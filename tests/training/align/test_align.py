import json

import numpy as np
import pytest

from mindpace import models
from mindpace.audio.files import read_audio, write_audio
from mindpace.errors import MindpaceError
from mindpace.formulation.checkpoint import find
from mindpace.formulation.encoder import Encoder
from mindpace.formulation.network import Network
from mindpace.training import recipes
from mindpace.training.align import clips
from mindpace.training.rows import Row, Turn, read_rows, write_rows
from tests.formulation.tiny_ears import ROOMY, hiss, random_qwen, random_whisper
from tests.formulation.tiny_models import random_model, with_random_lora


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(models, "CACHE", tmp_path / "cache")


@pytest.fixture
def data(tmp_path):
    """Hiss or a tone, always with the same words."""
    rows = []
    for index in range(16):
        answer, audio = ("hiss", "tone")[index % 2], hiss(0.5 + index / 5, index)
        if answer == "tone":
            audio = audio / 100 + 0.3 * np.sin(np.arange(len(audio), dtype=np.float32) * (0.2 + index / 200))
        write_audio(path := tmp_path / f"{index}.wav", audio, 16_000)
        turns = Turn(role="user", content="Well?", audio=path), Turn(role="assistant", content=answer[0])
        split = "validation" if index in (4, 5, 10, 11) else "train"
        rows.append(Row(task="sound", split=split, messages=turns, answer=answer, choices=("hiss", "tone")))
    write_rows(tmp_path / "rows.jsonl", rows)
    return tmp_path / "rows.jsonl"


def align(out, *assignments, **options):
    recipes.train("align", out=out, assignments=["threads=1", *assignments], **{"size": "tiny"} | options)
    return [json.loads(line) for line in (out / "metrics.jsonl").read_text().splitlines()]


def test_it_teaches_a_frozen_model_to_tell_sounds_apart_and_resumes_from_cached_features(data, tmp_path, monkeypatch):
    with_random_lora(random_model(tmp_path / "base", **ROOMY)).save(tmp_path / "start")
    out, encoder = tmp_path / "out", f"ears.encoder={random_whisper(tmp_path / 'whisper')}"
    settings = "batch_size=4", "learning_rate=0.05", "traits.steps=30", "checks=4", "steadiness=0"
    align(out, encoder, "steps=10", *settings, data=data, start=tmp_path / "start")
    with monkeypatch.context() as patch:
        patch.delattr(Encoder, "encode")
        metrics = align(out, "steps=60", resume=True)
    assert [row["held_out_sound"] for row in metrics if "held_out_sound" in row][-1] == 1
    losses = [row["held_out_loss"] for row in metrics if "held_out_loss" in row]
    assert losses[-1] < 0.7 * losses[0]

    before, after = Network(find(str(tmp_path / "start"))), Network(find(str(out)))
    assert all(weight.equal(after.state_dict()[name]) for name, weight in before.state_dict().items())
    (clip,) = clips.gather(read_rows(data)[-1:], after.ears)
    ((path, sound),) = clip.sounds.items()
    for words in (True, False):
        trained, served = (
            sound.frames(after.ears, words=words),
            after.ears.served().frames(read_audio(path, 16_000), words=words),
        )
        np.testing.assert_allclose(
            [each.vector.numpy() for each in trained], [each.vector for each in served], atol=0.02
        )


def test_ordinary_requests_hold_the_frames_back(data, tmp_path):
    base, encoder = random_model(tmp_path / "base", **ROOMY), f"ears.encoder={random_whisper(tmp_path / 'whisper')}"
    settings = encoder, "steps=15", "learning_rate=0.1", "checks=4"
    loose, held = (
        align(tmp_path / weight, *settings, f"steadiness={weight}", data=data, model=str(base))[-1]["held_out_drift"]
        for weight in ("0.001", "50")
    )
    assert held < loose / 2


@pytest.mark.parametrize("kind", ["qwen2_audio", "qwen2_5_omni"])
def test_the_paper_size_trains_a_qwen_models_own_projector(kind, data, tmp_path):
    base = str(random_qwen(tmp_path / "qwen", kind))
    metrics = align(
        tmp_path / "out", "steps=4", "batch_size=2", "learning_rate=0.01", size="paper", data=data, model=base
    )
    assert metrics[-1]["held_out_loss"] < metrics[0]["held_out_loss"]
    before, after = (Network(find(name)).merged_whole().state_dict() for name in (base, str(tmp_path / "out")))
    changed = {name.rsplit(".", 2)[-2] for name in before if not before[name].equal(after[name])}
    assert changed == {"linear" if kind == "qwen2_audio" else "proj"}


def test_a_row_without_sound_stops_the_run_before_any_model_is_fetched(tmp_path):
    turns = Turn(role="user", content="Hello."), Turn(role="assistant", content="Hello.")
    write_rows(tmp_path / "rows.jsonl", [Row(id="mute", messages=turns)])
    with pytest.raises(
        MindpaceError, match=r"rows\.jsonl:1: a row must end in the assistant's reply to a turn with audio"
    ):
        align(tmp_path / "out", data=tmp_path / "rows.jsonl", model="no/such-model")


@pytest.mark.models
def test_the_tiny_size_makes_its_own_data(tmp_path, monkeypatch):
    monkeypatch.undo()
    metrics = align(tmp_path / "out")
    assert {row["stage"] for row in metrics} == {"traits", "train"}
    frames = Network(find(str(tmp_path / "out"))).ears.served().frames(hiss(2), words=True)
    assert [frame.vector.shape for frame in frames] == [(576,)] * 25
