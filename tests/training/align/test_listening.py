from collections import Counter
from itertools import combinations
from random import Random

import numpy as np
import pytest

from mindpace.audio.pitch import track_pitch
from mindpace.training.listening import scenes
from mindpace.training.listening.build import KNOWN_VOICES, build
from mindpace.training.listening.takes import Takes
from mindpace.training.listening.tasks import TASKS, texts
from mindpace.training.rows import read_rows


@pytest.mark.parametrize("task", [None, *TASKS])
def test_no_sentence_is_in_two_splits(task):
    splits = [set(texts(task, split)) for split in ("train", "validation", "test")]
    assert all(splits) and not any(one & other for one, other in combinations(splits, 2))


@pytest.mark.models
def test_clips_are_what_their_answers_say():
    takes = Takes("validation", seed=0)

    def clip(**truth):
        plain = {"pace": "slow", "pitch": "low", "noise": "clean", "speakers": "one"}
        return scenes.record(plain | truth, [None, "pace"], ["john", "ljspeech"], takes, Random(1))

    def floor(audio):
        return 20 * np.log10(audio[:300].std() / audio.std())

    (plain, words, speakers), (fast, fast_words, _) = clip(), clip(pace="fast")
    assert len(fast) / len(fast_words) < 0.75 * len(plain) / len(words)
    assert np.nanmedian(track_pitch(plain, 16_000)) < 140
    assert np.nanmedian(track_pitch(clip(pitch="high")[0], 16_000)) > 175
    assert floor(plain) < -28 and floor(clip(noise="noisy")[0]) > -22
    assert len(speakers) == 1 and sorted(clip(speakers="two")[2]) == ["john", "ljspeech"]


@pytest.mark.models
def test_test_rows_are_balanced_and_have_their_own_speakers_wherever_the_folder_goes(tmp_path):
    build(tmp_path / "made", {"test": 8})
    rows = read_rows((tmp_path / "made").rename(tmp_path / "moved") / "listening.jsonl")
    assert Counter((row.task, row.answer) for row in rows) == {
        (task, each): 1 for task in TASKS for each in TASKS[task]
    }
    assert not {voice for row in rows for voice in row.speaker.split("+")} & set(KNOWN_VOICES)
    assert all(row.messages[0].audio.is_file() and row.answer in row.messages[-1].content for row in rows)
