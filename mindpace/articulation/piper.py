"""Piper as a streaming voice.

Its network is cut in two. The planner turns a phrase into latent frames, and the vocoder turns frames into sound a
window at a time. So the first sound does not wait for the whole phrase, and phrases join without a seam.
Of the controls it follows only pace, since its network has no input for pitch.
"""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from mindpace import models
from mindpace.articulation.phonemes import Phonemiser
from mindpace.articulation.piper_files import REPOSITORY, TEACHER, VOICE_FILES, fetch_voice
from mindpace.audio import Samples
from mindpace.core.styles import Controls
from mindpace.inference import open_session

HOP = 256  # Samples in a frame.
REACH = 10  # Frames that the vocoder looks at, on each side.
CONTEXT_WORDS = 2  # Planned again before a phrase in mid-sentence, so that it does not sound like an opening.
SENTENCE_GAP = 0.15  # Seconds, on top of the silence with which Piper ends a sentence.


class Piper:
    def __init__(self, threads: int, name: str = TEACHER, *, steady: bool = False) -> None:
        """A `steady` voice has no randomness: the same words always sound the same."""
        folder = models.prepared(f"{REPOSITORY}/{VOICE_FILES[name]}", "split-1", partial(_prepare, name))
        config = json.loads((folder / "voice.json").read_bytes())
        self.rate: int = config["audio"]["sample_rate"]
        self.speakers = [name]
        self._ids = config["phoneme_id_map"]
        self._scales = config["inference"] | ({"noise_scale": 0, "noise_w": 0} if steady else {})
        self.phonemise = Phonemiser(config["espeak"]["voice"])
        self._planner = open_session(folder / "planner.onnx", threads)
        self._vocoder = open_session(folder / "vocoder.onnx", threads)

    def begin(self, speaker: str) -> "PiperSpeech":
        return PiperSpeech(self)

    def plan(self, words: Sequence[str], speed: float) -> tuple[Samples, list[int]]:
        """Latent frames [frames, channels]; the frame at which each word starts, and their total."""
        phonemes, word_starts = self.phonemise(words)
        frames, starts = self.plan_phonemes(phonemes, speed)
        return frames, [starts[index] for index in word_starts]

    def plan_phonemes(self, phonemes: Sequence[str], speed: float) -> tuple[Samples, list[int]]:
        """As `plan`, with the frame at which each phoneme starts."""
        ids, positions = [*self._ids["^"], *self._ids["_"]], []
        for phoneme in phonemes:
            positions.append(len(ids))
            if phoneme in self._ids:
                ids += self._ids[phoneme] + self._ids["_"]
        ids += self._ids["$"]
        positions = [0, *positions[1:], len(ids)][: len(phonemes) + 1]
        scales = [self._scales["noise_scale"], self._scales["length_scale"] / speed, self._scales["noise_w"]]
        frames, durations = self._planner.run(None, {"input": [ids], "input_lengths": [len(ids)], "scales": scales})
        elapsed = np.cumulative_sum(durations.ravel(), include_initial=True)
        return frames[0].T, [int(elapsed[position]) for position in positions]

    def vocode(self, frames: Samples) -> Samples:
        (audio,) = self._vocoder.run(None, {self._vocoder.get_inputs()[0].name: frames.T[None]})
        return np.asarray(audio, np.float32).ravel()


class PiperSpeech:
    def __init__(self, voice: Piper) -> None:
        self._voice = voice
        self._planned = 0  # Samples in the reply so far.
        self._sentences: list[_Sentence] = []

    def add(self, words: Sequence[str], following: str | None, controls: Controls) -> list[int]:
        if not self._sentences or self._sentences[-1].ended:
            gap = round(SENTENCE_GAP / controls.pace * self._voice.rate) if self._planned else 0
            self._sentences.append(_Sentence(gap))
            self._planned += gap
        sentence = self._sentences[-1]
        sentence.ended = following is None
        if not words:
            return [self._planned]
        before = sentence.last_words
        frames, starts = self._voice.plan([*before, *words, *([following] if following else [])], controls.pace)
        starts = starts[len(before) :][: len(words) + 1]
        sentence.last_words = [*before, *words][-CONTEXT_WORDS:]
        sentence.frames += list(frames[starts[0] : starts[-1]])
        bounds = [self._planned + (start - starts[0]) * HOP for start in starts]
        self._planned = bounds[-1]
        return bounds

    def render(self, seconds: float) -> Samples:
        while self._sentences:
            sentence = self._sentences[0]
            ready = len(sentence.frames) - (0 if sentence.ended else REACH)
            start, end = sentence.rendered, min(ready, sentence.rendered + round(seconds * self._voice.rate / HOP))
            if end > start or sentence.gap:
                gap, sentence.gap = np.zeros(sentence.gap, np.float32), 0
                return np.concatenate([gap, self._vocode(sentence, start, end)]) if end > start else gap
            if not sentence.ended:
                break
            del self._sentences[0]
        return np.zeros(0, np.float32)

    def _vocode(self, sentence: "_Sentence", start: int, end: int) -> Samples:
        left = max(0, start - REACH)
        audio = self._voice.vocode(np.stack(sentence.frames[left : end + REACH]))
        spent = max(0, end - REACH)  # Dropped, so that a sentence without end does not fill the memory.
        del sentence.frames[:spent]
        sentence.rendered = end - spent
        return audio[(start - left) * HOP : (end - left) * HOP]


class _Sentence:
    def __init__(self, gap: int) -> None:
        self.gap = gap
        self.last_words: list[str] = []
        self.frames: list[Samples] = []
        self.rendered = 0
        self.ended = False


def _prepare(name: str, folder: Path) -> None:
    models.convert(VOICE_FILES[name], "mindpace.articulation.piper_export", fetch_voice(name), folder)
