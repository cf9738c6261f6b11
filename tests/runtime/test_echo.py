import numpy as np
import pytest

from mindpace.core.clock import FRAME, RATE
from mindpace.core.turns import Sound
from mindpace.runtime.echo import LEAD, EchoCanceller
from mindpace.runtime.listener import Listener

LENGTH = 250 * FRAME


def babble(seed, length=LENGTH):
    """Noise in syllables."""
    noise = np.convolve(np.random.default_rng(seed).normal(0, 0.1, length), [0.5, 0.5], "same")
    return (noise * np.abs(np.sin(np.arange(length) * (11 + seed) / RATE))).astype(np.float32)


def echo_of(sent, delay_ms, decibels=-10):
    room = np.zeros(600)
    room[[0, 90, 599]] = 1, -0.3, 0.1
    return np.pad(np.convolve(sent, room), (delay_ms * RATE // 1000, 0))[: len(sent)] * 10 ** (decibels / 20)


def clean(sent, heard, canceller=None):
    canceller, frames = canceller or EchoCanceller(), []
    for start in range(0, len(heard), FRAME):
        canceller.play(sent[start : start + FRAME], RATE)
        frames.append(canceller.clean(heard[start : start + FRAME].astype(np.float32)))
    return np.concatenate([np.zeros(FRAME) if frame is None else frame for frame in frames])


def decibels(samples, reference):
    return 10 * np.log10((samples @ samples + 1e-12) / (reference @ reference))


@pytest.mark.parametrize("delay_ms", [0, 40, 333, 600, 780])
def test_an_echo_is_removed_from_its_start(delay_ms):
    sent = babble(0)
    echo = echo_of(sent, delay_ms)
    assert decibels(clean(sent, echo), echo) < -30


@pytest.mark.parametrize("delay_ms", [40, 600])
def test_the_caller_comes_through_it(delay_ms):
    sent, caller = babble(0), np.pad(babble(1, LENGTH // 2), (LENGTH // 2, 0))
    assert decibels(clean(sent, echo_of(sent, delay_ms) + caller) - caller, caller) < -18


def test_a_later_reply_may_echo_after_another_delay():
    canceller = EchoCanceller()
    for seed, delay_ms in enumerate([200, 235]):
        sent = np.pad(babble(seed), (0, 64 * FRAME))
        echo = echo_of(sent, delay_ms)
        assert decibels(clean(sent, echo, canceller), echo) < -25


def test_without_an_echo_the_caller_is_untouched():
    caller = np.pad(babble(1, LENGTH // 2), (LENGTH // 2, 0))
    np.testing.assert_array_equal(clean(babble(0), caller), caller)


@pytest.mark.parametrize(
    ("first", "frames", "lost"), [(0, 20, True), *((60, gap, lost) for gap in (8, 25, 70) for lost in (True, False))]
)
def test_the_echo_is_still_removed_after_the_microphones_audio_is_lost_or_late(first, frames, lost):
    sent = babble(0)
    echo = echo_of(sent, 60).astype(np.float32).reshape(-1, FRAME)
    canceller, waiting, leaked = EchoCanceller(), [], []
    canceller.play(sent[:LEAD], RATE)
    for index, frame in enumerate(echo[:-10]):
        canceller.play(sent[LEAD + index * FRAME :][:FRAME], RATE)
        in_gap = first <= index < first + frames
        waiting += [] if in_gap and lost else [frame]
        while waiting and not in_gap:
            leaked += [] if canceller.clean(waiting.pop(0)) is None else [index]
    assert not [index for index in leaked if index > first + frames + (40 if lost else -1)]


def test_a_caller_who_resembles_the_reply_for_a_moment_is_untouched():
    sent, onset = babble(0), LENGTH // 2
    caller = np.pad(babble(1, onset) + 0.6 * sent[onset - 4000 : -4000], (onset, 0))
    caller[onset + 8 * FRAME :] = babble(1, onset)[8 * FRAME :]
    sent[onset - 4000 - 25 * FRAME : onset - 4000] = 0  # The likeness shows most at the start of a sentence.
    opening = slice(onset, onset + 12 * FRAME)
    np.testing.assert_array_equal(clean(sent, caller)[opening], caller[opening])


def test_what_may_be_an_echo_is_no_voice_but_is_kept_for_the_recogniser():
    sent, canceller = babble(0, 12 * FRAME), EchoCanceller()
    canceller.play(sent, RATE)
    heard = np.pad(sent / 3, (4 * FRAME, 0))
    frames, sounds = zip(*Listener(lambda window: 1, canceller).frames(heard, threshold=0.5), strict=True)
    np.testing.assert_array_equal(np.concatenate(frames)[-6 * FRAME :], heard[-6 * FRAME :])
    assert sounds[-6:] == (Sound.NOISE,) * 6


def test_an_echo_that_begins_in_mid_reply_is_found():
    sent = babble(0)
    echo = echo_of(sent, 140) * (np.arange(LENGTH) > LENGTH // 2)
    later = slice(LENGTH // 2 + 20 * FRAME, None)
    assert decibels(clean(sent, echo)[later], echo[later]) < -30
