"""Puts a recording of any length to a detector of fake voices, window by window, and sums up."""

import math
from collections.abc import Generator, Sequence
from statistics import fmean

import numpy as np

from mindpace.audio import Samples
from mindpace.core.clock import FRAME, RATE
from mindpace.core.record import Detection, Verdict
from mindpace.formulation.evidence import CUES
from mindpace.formulation.fake_detector import FakeDetector
from mindpace.runtime.recording import trimmed
from mindpace.runtime.vad import Detector

FAKE: Verdict = "fake"
NO_SIGN: Verdict = "no audible sign of synthesis"
UNKNOWN: Verdict = "cannot tell"

LEVEL = 0.05  # The RMS of every window, so that loudness decides nothing.
FAINTEST = 1e-4
LEAST_SPEECH = 1.0  # Seconds in a window.
NO_SPEECH = f"There is less than {LEAST_SPEECH:g} s of speech."


class Opinion(Detection, frozen=True):
    reasoning: str


class Window(Opinion, frozen=True):
    start: float
    end: float


class Report(Opinion, frozen=True):
    windows: tuple[Window, ...] = ()


def levelled(audio: Samples) -> Samples:
    return np.asarray(np.clip(audio * (LEVEL / max(float(audio.std()), FAINTEST)), -1, 1), np.float32)


def prepared(audio: Samples, seconds: float) -> Samples:
    """What a detector hears of a clip, in training and in use."""
    return trimmed(levelled(trimmed(audio)[: round(seconds * RATE)]))


def examine(detector: FakeDetector, speech: Detector, audio: Samples) -> Generator[None, None, Report]:
    """Windows overlap as far as is needed for the last to be whole. It yields between passes."""
    width, windows = round(detector.card.seconds * RATE), []
    for start in np.linspace(0, max(0, len(audio) - width), math.ceil(len(audio) / width), dtype=int).tolist():
        end = min(start + width, len(audio))
        opinion = yield from _judge(detector, speech, audio[start:end])
        windows.append(Window(start=round(start / RATE, 2), end=round(end / RATE, 2), **dict(opinion)))
    return summed_up(windows)


def summed_up(windows: Sequence[Window]) -> Report:
    """One false alarm must not condemn a long recording, nor may a spliced-in fake be outvoted into a clean bill."""
    spoken = [window for window in windows if window.reasoning != NO_SPEECH]
    fakes, clean = ([window for window in spoken if window.verdict == verdict] for verdict in (FAKE, NO_SIGN))
    scores = [window.score for window in spoken if window.score is not None]
    score = round(fmean(scores), 3) if scores else None
    doubted = sum(window.verdict == FAKE or (window.score or 0) > 0.5 for window in spoken)
    if not spoken:
        verdict, reasoning = UNKNOWN, NO_SPEECH
    elif 2 * len(fakes) > len(spoken) and (score is None or score > 0.5):
        verdict, reasoning = FAKE, max(fakes, key=lambda window: window.score or 0).reasoning
    elif doubted and (fakes or clean):
        verdict, reasoning = UNKNOWN, f"Of {len(spoken)} windows with speech, {doubted} seemed fake."
    elif 2 * len(clean) > len(spoken):
        verdict, reasoning = NO_SIGN, clean[0].reasoning
    else:
        verdict, reasoning = UNKNOWN, next(window.reasoning for window in spoken if window.verdict == UNKNOWN)
    cues = tuple(cue for cue in CUES if any(cue in window.cues for window in fakes))
    return Report(verdict=verdict, score=score, cues=cues, reasoning=reasoning, windows=tuple(windows))


def _judge(detector: FakeDetector, speech: Detector, audio: Samples) -> Generator[None, None, Opinion]:
    if (yield from _seconds_of_speech(speech, levelled(audio))) < LEAST_SPEECH:
        return Opinion(verdict=UNKNOWN, reasoning=NO_SPEECH)
    score, finding = yield from detector.examine(prepared(audio, detector.card.seconds))
    chance = round(detector.card.chance_of_fake(score), 3) if math.isfinite(score) else None
    if finding is None or chance is None:
        return Opinion(verdict=UNKNOWN, score=chance, reasoning="The model's output was not well formed.")
    if not (chance > 0.5 if finding.fake else chance < 0.5):
        return Opinion(verdict=UNKNOWN, score=chance, reasoning="The model's score does not bear out its reasoning.")
    verdict = FAKE if finding.fake else NO_SIGN
    return Opinion(verdict=verdict, score=chance, cues=finding.cues, reasoning=finding.thought)


def _seconds_of_speech(speech: Detector, audio: Samples) -> Generator[None, None, float]:
    probability, width, found = speech.begin(), 2 * FRAME, 0
    for number, window in enumerate(audio[: len(audio) // width * width].reshape(-1, width)):
        if number % 32 == 0:
            yield
        found += probability(window) >= 0.5
    yield
    return found * width / RATE
