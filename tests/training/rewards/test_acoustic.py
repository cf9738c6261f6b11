import numpy as np
import pytest

from mindpace.audio.files import read_audio, write_audio
from mindpace.audio.folders import find_recordings
from mindpace.benchmarks.barge_in import noises
from mindpace.core.clock import RATE
from mindpace.errors import MindpaceError
from mindpace.training.rewards.acoustic import SHIPPED, HumanReference, acoustic_reward
from mindpace.training.rewards.prosody import measure_prosody
from tests.training.rewards.speech import resynthesised, sung


def clips_in(folder):
    return [read_audio(path, RATE) for _, path, _ in find_recordings(folder)]


def wins_over_flattened(clips, humans):
    """Of the recording, and of its resynthesis with the same pitch. `pytest -s` prints the figures."""
    real, control, flat = np.transpose(
        [
            [acoustic_reward(each, human) for each in (clip, *resynthesised(clip))]
            for clip, human in zip(clips, humans, strict=True)
        ]
    )
    print(f"\n{len(clips)} clips: recorded {real.mean():.3f}, control {control.mean():.3f}, flat {flat.mean():.3f}")
    print(f"recorded > flat {sum(real > flat)}, control > flat {sum(control > flat)}, ", end="")
    print(f"recorded > control {sum(real > control)}; lowest {min(real.min(), flat.min()):.3f}")
    assert flat.min() > 0.5  # It loses for its pitch, and not by being taken for noise.
    assert abs(real.mean() - control.mean()) < 0.01
    return np.mean(real > flat), np.mean(control > flat)


def test_speech_ranks_above_itself_with_flattened_pitch(ljspeech):
    clips = clips_in(ljspeech)
    first, second = (HumanReference.pooled([*map(measure_prosody, half)]) for half in (clips[:16], clips[16:]))
    assert min(wins_over_flattened(clips, [second] * 16 + [first] * 16)) >= 0.95


def test_so_do_other_speakers(librispeech):
    clips = clips_in(librispeech)
    assert min(wins_over_flattened(clips, [None] * len(clips))) >= 0.9


def test_a_lone_word_is_speech_but_scores_low(ljspeech):
    rewards = np.array([*map(acoustic_reward, clips_in(ljspeech.with_name("digits")))])
    print(f"\n{len(rewards)} digits: median {np.median(rewards):.3f}, taken for noise {sum(rewards == 0)}")
    assert np.mean(rewards == 0) < 0.03
    assert np.median(rewards) < 0.85


def test_the_shipped_statistics_can_be_rebuilt(ljspeech):
    shipped, rebuilt = HumanReference.read(SHIPPED), HumanReference.from_recordings(ljspeech)
    assert rebuilt.pitch + rebuilt.energy == pytest.approx(shipped.pitch + shipped.energy, abs=0.01)


def test_gain_and_padding_do_not_count(ljspeech):
    clip = read_audio(ljspeech / "LJ001-0002.flac", RATE)
    for changed in (clip / 20, np.pad(clip, 3 * RATE)):
        assert acoustic_reward(changed) == pytest.approx(acoustic_reward(clip), abs=0.01)


@pytest.mark.parametrize(
    "samples",
    [[], [0.5], np.zeros(RATE), np.ones(RATE), np.full(RATE, np.nan), np.sin(np.arange(RATE) / 8)],
    ids=["empty", "one sample", "silence", "offset", "nan", "tone"],
)
def test_what_is_not_speech_scores_zero(samples):
    assert acoustic_reward(np.asarray(samples, np.float32)) == 0


@pytest.mark.parametrize("name", [*noises.BACKGROUNDS, *sorted(noises.EVENTS.keys() - {"cough"})])
def test_noise_scores_zero(name):
    for random in map(np.random.default_rng, range(5)):
        noise = noises.event(name, random) if name in noises.EVENTS else noises.BACKGROUNDS[name](random, 2)
        assert acoustic_reward(np.asarray(0.1 * noise / (noise.std() or 1), np.float32)) == 0


@pytest.mark.usefixtures("any_sound_is_speech")
def test_neither_a_monotone_nor_a_yodel_wins_and_height_does_not_count():
    monotone, lively, yodel = (acoustic_reward(sung(octaves)) for octaves in (0, 0.4, 1))
    assert lively > max(monotone, yodel) + 0.05
    assert acoustic_reward(sung(0.4, hertz=240)) == pytest.approx(lively, abs=0.02)


@pytest.mark.usefixtures("any_sound_is_speech")
def test_a_reference_of_ones_own(tmp_path):
    write_audio(tmp_path / "robot.wav", sung(0), RATE)
    HumanReference.from_recordings(tmp_path).write(tmp_path / "robot.json")
    robot = HumanReference.read(tmp_path / "robot.json")
    assert acoustic_reward(sung(0), robot) > 0.95 > acoustic_reward(sung(0.4), robot)
    write_audio(tmp_path / "hush.wav", np.zeros(RATE), RATE)
    with pytest.raises(MindpaceError, match=r"hush\.wav holds no speech"):
        HumanReference.from_recordings(tmp_path)


@pytest.mark.parametrize(
    "content, cause",
    [
        ('{"version": 2, "tones": []}', "upgrade mindpace"),
        ('{"pitch": [NaN], "energy": [1]}', "pitch.0"),
        ('{"pitch": [220], "energy": [1]}', "pitch.0"),
        ('{"pitch": [0]}', "energy"),
        ("[" * 5000, "not JSON"),
        (" " * 2**21, "larger than"),
    ],
    ids=range(6),
)
def test_a_bad_file_is_refused(tmp_path, content, cause):
    (tmp_path / "human.json").write_text(content)
    with pytest.raises(MindpaceError, match=cause):
        HumanReference.read(tmp_path / "human.json")
