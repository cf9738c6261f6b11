"""Written requests, spoken once by several Piper voices and kept in the cache."""

import hashlib
import json
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mindpace.articulation.piper_files import fetch_voice
from mindpace.audio import Samples
from mindpace.audio.files import read_audio, write_audio
from mindpace.audio.levels import voiced_span
from mindpace.benchmarks.cases import RATE
from mindpace.errors import MindpaceError
from mindpace.models import prepared

if TYPE_CHECKING:
    from piper_tts import PiperVoice

VOICES = ("john", "kristin", "bryce", "ljspeech", "norman")
LONGEST_PAUSE_MS = 10_000
SENTENCE_GAP_MS = 200
PEAK = 0.5
FADE_SECONDS = 0.005
HUSH_SECONDS = 0.02


@dataclass(frozen=True)
class Request:
    before: str
    pause_ms: int = 0
    after: str = ""

    @classmethod
    def parse(cls, line: str) -> "Request":
        """`[N]` between two words is a pause of N milliseconds."""
        match [part.strip() for part in re.split(r"\[(\d{1,9})\]", line)]:
            case [whole]:
                return cls(whole)
            case [before, pause, after] if before and after and int(pause) <= LONGEST_PAUSE_MS:
                return cls(before, int(pause), after)
        raise MindpaceError(f"expected at most one pause, between words and of up to {LONGEST_PAUSE_MS} ms")

    @property
    def label(self) -> str:
        return f"{self.before} [{self.pause_ms}] {self.after}" if self.after else self.before

    @property
    def text(self) -> str:
        return f"{self.before} {self.after}".strip()


def written_requests() -> list[Request]:
    lines = resources.files(__package__).joinpath("requests.txt").read_text(encoding="utf-8").splitlines()
    return [Request.parse(line) for line in lines if line and not line.startswith("#")]


def spoken_requests() -> Path:
    """A folder of the requests' audio and transcripts, in the form that `load_cases` reads."""
    requests = written_requests()
    return prepared("the benchmark's requests", _form(requests, VOICES), lambda folder: _record(requests, folder))


def spoken_steadily(phrases: Sequence[tuple[str, Request]]) -> list[Samples]:
    """Each request in its voice, at `RATE`. Piper's randomness is off, so that every machine hears the same take."""
    if not phrases:
        return []
    folder = prepared("the benchmark's phrases", _form(phrases), lambda folder: _record_steadily(phrases, folder))
    return [read_audio(folder / f"{index}.wav", RATE) for index in range(len(phrases))]


def load_voice(name: str, *, steady: bool = False) -> "PiperVoice":
    from piper_tts import PiperVoice  # It loads ONNX Runtime, which a run from the cache never needs.

    voice = PiperVoice.load(fetch_voice(name), include_alignments=True)
    if steady:
        voice.config.noise_scale = voice.config.noise_w_scale = 0
    return voice


def speak(voice: "PiperVoice", request: Request) -> Samples:
    """Say a request, at the voice's own rate."""
    rate = voice.config.sample_rate
    sentences = voice.phonemize(request.before)
    if not sentences or (request.after and not voice.phonemize(request.after)):
        raise MindpaceError(f"{request.label!r} lacks words that can be spoken")
    if request.after:
        rest, *later = voice.phonemize(request.after)
        clips = [_say(voice, sentence) for sentence in sentences[:-1]]
        clips.append(_join(*_say_in_halves(voice, sentences[-1], rest), request.pause_ms, rate))
        clips += [_say(voice, sentence) for sentence in later]
    else:
        clips = [_say(voice, sentence) for sentence in sentences]
    speech = clips[0]
    for clip in clips[1:]:
        speech = _join(speech, clip, SENTENCE_GAP_MS, rate)
    return np.asarray(speech * (PEAK / np.abs(speech).max()), np.float32)


def _form(*script: object) -> str:
    return f"v1-{hashlib.sha256(repr((*script, SENTENCE_GAP_MS, PEAK)).encode()).hexdigest()[:12]}"


def _record_steadily(phrases: Sequence[tuple[str, Request]], folder: Path) -> None:
    print(f"Speaking {len(phrases)} phrases (first use only)", file=sys.stderr)
    for name in dict.fromkeys(name for name, _ in phrases):
        voice = load_voice(name, steady=True)
        for index, (speaker, request) in enumerate(phrases):
            if speaker == name:
                write_audio(folder / f"{index}.wav", speak(voice, request), voice.config.sample_rate)


def _record(requests: list[Request], folder: Path) -> None:
    print("Speaking the built-in requests (first use only)", file=sys.stderr)
    rows = []
    for offset, name in enumerate(VOICES):
        voice = load_voice(name)
        for index in range(offset, len(requests), len(VOICES)):
            request = requests[index]
            file_name = f"{index + 1:02}-{name}{f'-pause{request.pause_ms}' if request.after else ''}.wav"
            write_audio(folder / file_name, speak(voice, request), voice.config.sample_rate)
            rows.append(json.dumps({"file_name": file_name, "transcript": request.text}))
    (folder / "metadata.jsonl").write_text("\n".join(sorted(rows)) + "\n", encoding="utf-8")


def _say(voice: "PiperVoice", phonemes: list[str]) -> Samples:
    return np.asarray(voice.phoneme_ids_to_audio(voice.phonemes_to_ids(phonemes)), np.float32)


def _say_in_halves(voice: "PiperVoice", first: list[str], second: list[str]) -> tuple[Samples, Samples]:
    """Say one sentence with a comma between its halves, and cut it in the hush that the comma makes.

    The comma lets the last word die away, with the intonation of someone who will go on.
    """
    first = list("".join(first).rstrip(", "))
    ids = voice.phonemes_to_ids([*first, ",", " ", *second])
    audio, durations = voice.phoneme_ids_to_audio(ids, include_alignments=True)
    if durations is None:
        raise MindpaceError("a Piper voice gave no phoneme durations, so a pause cannot be placed")
    # The ids of a part close with an end mark, which the whole sentence does not have there.
    start, end = (durations[: len(voice.phonemes_to_ids(head)) - 1].sum() for head in (first, [*first, ",", " "]))
    width = round(HUSH_SECONDS * voice.config.sample_rate)
    energy = np.convolve(np.square(audio), np.ones(width), mode="same")
    cut = start + np.argmin(energy[start:end])
    return audio[:cut], audio[cut:]


def _join(first: Samples, second: Samples, gap_ms: int, rate: int) -> Samples:
    """Join two clips with exactly this much silence between their speech."""
    first_span, second_span = voiced_span(first, rate), voiced_span(second, rate)
    if first_span is None or second_span is None:
        raise MindpaceError("a Piper voice made no sound for part of a request")
    first, second = first[: first_span[1]].copy(), second[second_span[0] :].copy()
    fade = np.linspace(0, 1, round(FADE_SECONDS * rate), dtype=np.float32)
    first[-len(fade) :] *= fade[::-1]
    second[: len(fade)] *= fade
    return np.concatenate([first, np.zeros(gap_ms * rate // 1000, np.float32), second])
