"""The RVQ voice: words -> phonemes -> duration, pitch and energy -> the codec's latents -> codes -> sound."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mindpace import models
from mindpace.articulation.design import SPACE, Design
from mindpace.articulation.phonemes import Phonemiser
from mindpace.articulation.score import NOTE, Score
from mindpace.articulation.timing import FRAME, RATE
from mindpace.audio import Samples
from mindpace.codec import load_for_arrays
from mindpace.core.styles import Controls
from mindpace.inference import open_session

SHIPPED = Path(__file__).with_name("shipped")

CONTEXT_WORDS = 2  # Phonemised again before a phrase, since espeak says a word by its neighbours.
UNKNOWN_WORD = "thing"  # Stands for a next word that is not known yet: espeak stresses a last "the" or "to".
STOPS = ".?!"
LONGEST_PHONEME = RATE  # Samples. On text unlike any that it has seen, a network may predict anything.
SENTENCE_GAP = 0.25  # Seconds, on top of the silence with which a sentence ends.
FADE = np.linspace(1, 0, RATE // 100, dtype=np.float32)


def speakers_in(folder: Path) -> list[str]:
    return Design.read(folder).speakers


class RvqVoice:
    rate = RATE

    def __init__(self, threads: int, folder: Path | None = None, device: str = "cpu") -> None:
        """`folder` is one that `mindpace train voice` wrote. Only the codec runs on `device`: the rest is too small."""
        folder = folder or SHIPPED
        self.design = Design.read(folder)
        self.speakers = self.design.speakers
        self.phonemise = Phonemiser(self.design.language)
        self.codec = load_for_arrays(self.design.codec, device, threads)
        export = partial(models.convert, f"the voice {folder.name}", "mindpace.articulation.export", folder)
        graphs = models.prepared(str(folder), "voice-1", export)
        self._prosody = open_session(graphs / "prosody.onnx", threads)
        self._acoustics = open_session(graphs / "acoustics.onnx", threads)

    def begin(self, speaker: str) -> "RvqSpeech":
        return RvqSpeech(self, self.speakers.index(speaker))

    def plan(self, phonemes: NDArray[np.int64], speaker: int, controls: Controls) -> NDArray[np.void]:
        """A note for each phoneme."""
        duration, pitch, energy = self._prosody.run(None, {"phonemes": phonemes[None], "speaker": [speaker]})
        notes = np.zeros(len(phonemes), NOTE)
        notes["phoneme"] = phonemes
        notes["duration"] = np.ceil(np.minimum(duration[0], LONGEST_PHONEME) / controls.pace)
        notes["pitch"] = self.design.pitches[speaker] + controls.pitch / 12 + controls.liveliness * pitch[0]
        # Only the peaks swing: consonants are told apart by how faint they are.
        swing = np.maximum(energy[0] - self.design.energies[speaker], 0)
        notes["energy"] = energy[0] + (controls.liveliness - 1) * swing / 2
        notes["shift"] = controls.pitch / 2  # A raised voice raises its formants less than its pitch.
        return notes

    def codes(self, window: Mapping[str, NDArray[Any]], speaker: int, frames: int) -> NDArray[np.int64]:
        """[codebooks, frames], for the last frames of a window on a score."""
        inputs = {name: array[None] for name, array in window.items()}
        (latents,) = self._acoustics.run(None, {**inputs, "speaker": [speaker]})
        return self.codec.quantise(latents[0, -frames:])


@dataclass
class _Sentence:
    score: Score
    gap: int  # Samples of silence still to come before it.
    last_words: list[str] = field(default_factory=list)
    ended: bool = False
    codec_state: Any = None  # Each sentence starts the codec afresh, as in training. It is made when first needed.


class RvqSpeech:
    def __init__(self, voice: RvqVoice, speaker: int) -> None:
        self._voice = voice
        self._speaker = speaker
        self._planned = 0  # Samples in the reply so far.
        self._begun = False
        self._sentences: deque[_Sentence] = deque()

    def add(self, words: Sequence[str], following: str | None, controls: Controls) -> list[int]:
        voice, shape = self._voice, self._voice.design.shape
        sentence = self._sentences[-1] if self._sentences and not self._sentences[-1].ended else None
        phonemes, starts = self._phonemise(sentence.last_words if sentence else [], words, following)
        if sentence is None:
            if not any(map(str.islower, phonemes[: starts[-1]])):
                return [self._planned] * len(starts)
            gap = round(SENTENCE_GAP / controls.pace * RATE) if self._planned else 0
            sentence = _Sentence(Score(max(shape.prosody_reach, shape.phoneme_reach), shape.frame_reach), gap)
            self._sentences.append(sentence)
            self._planned += gap

        score = sentence.score
        context = score.settled["phoneme"][-shape.prosody_reach :]
        notes = voice.plan(np.concatenate([context, voice.design.numbers(phonemes)]), self._speaker, controls)
        elapsed = np.cumulative_sum(notes["duration"][len(context) :].astype(int), include_initial=True)
        opening, before = self._planned, score.length
        score.extend(notes, len(context), starts[-1])
        sentence.last_words = [*sentence.last_words, *words][-CONTEXT_WORDS:]
        if following is None:
            sentence.ended = True
            score.finish()
        self._planned += score.length - before
        return [*(opening + int(elapsed[start]) for start in starts[:-1]), self._planned]

    def render(self, seconds: float) -> Samples:
        if not self._sentences:
            return np.zeros(0, np.float32)
        voice, sentence = self._voice, self._sentences[0]
        if sentence.gap:
            silence = np.zeros(min(sentence.gap, max(1, round(seconds * RATE))), np.float32)
            sentence.gap -= len(silence)
            return silence
        # A reply's first frame goes alone, so that it is heard soonest.
        frames = min(sentence.score.ready, max(1, round(seconds * RATE / FRAME)) if self._begun else 1)
        if not frames:
            return np.zeros(0, np.float32)
        self._begun = True
        codes = voice.codes(sentence.score.sound(frames), self._speaker, frames)
        audio, sentence.codec_state = voice.codec.decode(codes, sentence.codec_state or voice.codec.init_state())
        if sentence.ended and not sentence.score.ready:
            self._sentences.popleft()
            audio[-len(FADE) :] *= FADE
        return audio

    def _phonemise(self, before: list[str], words: Sequence[str], following: str | None) -> tuple[list[str], list[int]]:
        """The phonemes of the phrase and of the word after it; where each word starts, and where the phrase ends."""
        after = [] if following is None else [following or UNKNOWN_WORD]
        phonemes, starts = self._voice.phonemise([*before, *words, *after])
        starts = starts[len(before) :][: len(words) + 1]
        known = len(phonemes) if following else starts[-1]
        # A word's first sound begins during the space before it, so that space is settled with the word.
        starts = [start - (phonemes[start - 1 : start] == [SPACE]) for start in starts]
        phonemes = phonemes[starts[0] : known]
        starts = [start - starts[0] for start in starts]
        if following is None and (not phonemes or phonemes[-1] not in STOPS):
            phonemes.append(".")  # The network knows the end of a sentence by its stop.
            starts[-1] += 1
        return phonemes, starts
