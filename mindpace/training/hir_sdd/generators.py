"""Fake counterparts of a recording: the same words from a synthesiser, or the same sound through a codec."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
import onnxruntime
import parselmouth
import torch
from parselmouth import praat

from mindpace import codec
from mindpace.articulation.choice import choose
from mindpace.articulation.piper_files import TEACHER
from mindpace.audio import Samples
from mindpace.audio.formats import resample
from mindpace.codec import pretrained
from mindpace.core.clock import RATE
from mindpace.runtime.speaker import Speaker

Generator = Literal["piper", "espeak", "codec", "rvq"]

# Each fold has voices of its own, as far as they go round.
PIPER_VOICES = ("john", "kristin", "bryce", "norman")
ESPEAK_VOICES = ("Male1", "Female2", "Male3", "Female4")
RVQ_VOICES = ("john", TEACHER)
CODEBOOKS = 8
WORD_TIER = 3


@dataclass(frozen=True)
class Original:
    audio: Samples
    text: str
    speaker: str
    fold: int


@dataclass(frozen=True)
class Fake:
    audio: Samples
    words: tuple[int, ...] = ()
    """The sample at which each starts, if the generator knows."""
    same_speaker: bool = False


class Generators:
    def __init__(self, seed: int) -> None:
        onnxruntime.set_seed(seed)  # Piper draws its noise there.
        praat.run(f"random_initializeWithSeedUnsafelyButPredictably ({seed})")
        self._voice = cache(lambda name: choose(name).load(torch.get_num_threads()))
        self._mimi = cache(lambda: (pretrained.read("mimi"), codec.load_for_arrays(threads=torch.get_num_threads())))

    def make(self, generator: Generator, original: Original) -> Fake:
        makers: dict[Generator, Callable[[Original], Fake]] = {
            "piper": lambda each: self._imitate(each, "piper", PIPER_VOICES),
            "rvq": lambda each: self._imitate(each, "rvq", RVQ_VOICES),
            "espeak": _espeak,
            "codec": self._resynthesise,
        }
        return makers[generator](original)

    def speak(self, voice: str, text: str) -> Fake:
        pieces = list(Speaker(self._voice(voice), RATE).read([text]))
        starts = tuple(round(word.start * RATE) for piece in pieces for word in piece.words)
        return Fake(np.concatenate([piece.audio for piece in pieces]), starts)

    def _imitate(self, original: Original, model: str, others: tuple[str, ...]) -> Fake:
        same = original.speaker == TEACHER
        said = self.speak(f"{model}:{TEACHER if same else others[original.fold % len(others)]}", original.text)
        return Fake(said.audio, said.words, same)

    def _resynthesise(self, original: Original) -> Fake:
        encoder, decoder = self._mimi()
        audio = torch.from_numpy(resample(original.audio, RATE, decoder.sample_rate))
        codes = decoder.quantise(pretrained.latents(encoder, audio[None])[0].numpy(), CODEBOOKS)
        decoded, _ = decoder.decode(codes, decoder.init_state())
        return Fake(resample(decoded, decoder.sample_rate, RATE)[: len(original.audio)], same_speaker=True)


def _espeak(original: Original) -> Fake:
    """Praat has espeak-ng built in."""
    voice = ESPEAK_VOICES[original.fold % len(ESPEAK_VOICES)]
    made = praat.call(
        praat.call("Create SpeechSynthesizer", "English (America)", voice), "To Sound", original.text, True
    )
    grid, sound = sorted(made, key=lambda each: isinstance(each, parselmouth.Sound))
    intervals = range(1, praat.call(grid, "Get number of intervals", WORD_TIER) + 1)
    words = [at for at in intervals if praat.call(grid, "Get label of interval", WORD_TIER, at)]
    starts = tuple(round(praat.call(grid, "Get start time of interval", WORD_TIER, at) * RATE) for at in words)
    return Fake(resample(sound.values[0].astype(np.float32), round(sound.sampling_frequency), RATE), starts)
