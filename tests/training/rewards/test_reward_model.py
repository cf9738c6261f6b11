import json
from random import Random

import numpy as np
import pytest
import torch

from mindpace.audio.files import write_audio
from mindpace.errors import MindpaceError
from mindpace.training import recipes
from mindpace.training.reward_model import pairs
from mindpace.training.rewards.preference import RewardModel
from mindpace.training.rewards.prosody import Prosody, measure_prosody
from mindpace.training.rows import Row, Turn, read_rows, write_rows
from tests.training.rewards.speech import sung

ASKED = Turn(role="user", content="Sing.")


def pair(folder, name, good, bad, split=None):
    paths = folder / f"{name}-good.wav", folder / f"{name}-bad.wav"
    for path, audio in zip(paths, (good, bad), strict=True):
        write_audio(path, audio, 16_000)
    preferred, rejected = (Turn(role="assistant", audio=path) for path in paths)
    return Row(split=split, messages=(ASKED, preferred), rejected=rejected)


def test_it_learns_a_taste_that_the_acoustic_reward_lacks(tmp_path, any_sound_is_speech, capsys):
    splits = ["train"] * 6 + ["validation"] + ["test"] * 3
    rows = [
        pair(tmp_path, at, sung(0.02, 120 + 9 * at), sung(0.3, 120 + 9 * at), split) for at, split in enumerate(splits)
    ]
    write_rows(tmp_path / "pairs.jsonl", [*rows, pair(tmp_path, "mute", sung(0.1), np.zeros(8000, np.float32))])
    settings = ["steps=40", "learning_rate=0.01"]
    recipes.train(
        "reward-model", out=tmp_path / "run", size="tiny", data=tmp_path / "pairs.jsonl", assignments=settings
    )
    result = json.loads((tmp_path / "run/result.json").read_text())["config"]
    assert (result["pair_accuracy"]["value"], result["acoustic_pair_accuracy"]["value"]) == (1, 0)
    assert "Left out 1 of 7 pairs" in capsys.readouterr().err
    model = RewardModel.load(tmp_path / "run")
    level, lively = (model.reward(measure_prosody(sung(swing, 230, seconds=2.5))) for swing in (0.02, 0.3))
    assert level > 0.5 > lively > model.reward(None) == 0


def test_a_clips_score_does_not_depend_on_its_batch():
    random, model = np.random.default_rng(0), RewardModel(8)
    clips = [Prosody(random.normal(0, 0.2, length), random.random(length + 5)) for length in (3, 90, 20)]
    torch.testing.assert_close(model(clips), torch.cat([model([clip]) for clip in clips]))


@pytest.mark.timeout(60, method="thread")
def test_each_flaw_changes_what_it_names(any_sound_is_speech):
    plain = measure_prosody(audio := sung(0.6, seconds=3))
    made = {flaw: measure_prosody(pairs.flawed(audio, flaw, Random(0))) for flaw in pairs.FLAWS}
    assert made["flat"].semitones < 0.6 * plain.semitones < 0.6 * made["sing-song"].semitones
    assert made["rushed"].seconds < 0.7 * plain.seconds < 0.5 * made["dragged"].seconds
    assert made["halting"].longest_pause > 0.24 > plain.longest_pause


def test_a_row_without_a_pair_is_named(tmp_path):
    write_rows(tmp_path / "pairs.jsonl", [Row(messages=(ASKED, Turn(role="assistant", content="La.")))])
    with pytest.raises(MindpaceError, match=r"pairs\.jsonl:1: a pair needs `audio`"):
        recipes.train("reward-model", out=tmp_path / "run", data=tmp_path / "pairs.jsonl")


@pytest.mark.models
def test_the_tiny_size_makes_its_own_pairs(tmp_path):
    recipes.train("reward-model", out=tmp_path / "run", size="tiny")
    rows = read_rows(tmp_path / "run/data")
    heard, unheard = ({row.speaker for row in rows if row.split == split} for split in ("train", "test"))
    assert heard and unheard and not heard & unheard
    assert RewardModel.load(tmp_path / "run").width == 4
