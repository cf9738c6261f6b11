"""How soon a phrase's first audible sound is ready."""

import time
from collections.abc import Callable, Sequence
from functools import partial

from piper_tts import PiperVoice

from mindpace.articulation.piper_files import TEACHER, fetch_voice
from mindpace.articulation.voice import Voice
from mindpace.benchmarks.cases import RATE
from mindpace.benchmarks.voice.comparisons import Comparison, Target, ratio
from mindpace.errors import MindpaceError
from mindpace.inference import open_session
from mindpace.runtime.speaker import Speaker

WORDS = range(4, 9)
WARM_UP = 3
HALF = Target("<=", 0.5)


def phrases_from(sentences: Sequence[str]) -> list[str]:
    """The opening words of each, in each length by turns."""
    openings = (sentence.split()[: WORDS[index % len(WORDS)]] for index, sentence in enumerate(sentences))
    return [" ".join(words).rstrip(",.?!") + "." for words in openings]


def first_audio(voice: Voice, teacher: Voice, phrases: Sequence[str], threads: int) -> list[Comparison]:
    path = fetch_voice(TEACHER)
    plain = PiperVoice.load(path)
    plain.session = open_session(path, threads)  # Its own would keep spinning while the others are timed.
    ours, streamed, whole = milliseconds(
        [partial(_stream, voice), partial(_stream, teacher), lambda phrase: list(plain.synthesize(phrase))], phrases
    )
    return [
        ratio("Streamed Piper", ours, streamed, HALF),
        ratio("Plain piper-tts", ours, whole, HALF),
    ]


def milliseconds(systems: Sequence[Callable[[str], object]], phrases: Sequence[str]) -> list[list[float]]:
    """The systems take turns, so that none finds its weights in the processor's cache, or a quieter moment."""
    times: list[list[float]] = [[] for _ in systems]
    for phrase in [phrases[-1]] * WARM_UP + list(phrases):
        for system, taken in zip(systems, times, strict=True):
            began = time.perf_counter()
            system(phrase)
            taken.append(1000 * (time.perf_counter() - began))
    return [taken[WARM_UP:] for taken in times]


def _stream(voice: Voice, phrase: str) -> None:
    """A speaker drops the silence at the start, so its first piece is the first audible one."""
    if not len(next(Speaker(voice, RATE).read([phrase])).audio):
        raise MindpaceError(f"the voice made no audible sound for {phrase!r}, so it cannot be timed")
