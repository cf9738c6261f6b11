"""The built-in cases: written requests, spoken once by several Piper voices and kept in the cache."""

import hashlib
import json
import re
import sys
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mindpace.audio import Samples
from mindpace.audio.files import write_audio
from mindpace.audio.levels import voiced_span
from mindpace.errors import MindpaceError
from mindpace.models import fetch, prepared

if TYPE_CHECKING:
    from piper import PiperVoice

VOICES = ("john", "kristin", "bryce", "ljspeech", "norman")
SENTENCE_GAP_MS = 200
PEAK = 0.5
FADE_SECONDS = 0.005
HUSH_SECONDS = 0.02


@dataclass(frozen=True)
class Request:
    before: str
    pause_ms: int = 0
    after: str = ""

    @property
    def text(self) -> str:
        return f"{self.before} {self.after}".strip()


def written_requests() -> list[Request]:
    lines = resources.files(__package__).joinpath("requests.txt").read_text(encoding="utf-8").splitlines()
    parts = [re.split(r" \[(\d+)\] ", line) for line in lines if line and not line.startswith("#")]
    return [Request(before, int(rest[0]), rest[1]) if rest else Request(before) for before, *rest in parts]


def spoken_requests() -> Path:
    """A folder of the requests' audio and transcripts, in the form that `load_cases` reads."""
    requests = written_requests()
    recipe = repr((requests, VOICES, SENTENCE_GAP_MS, PEAK))
    form = f"v1-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    return prepared("the benchmark's requests", form, lambda folder: _record(requests, folder))


def load_voice(name: str) -> "PiperVoice":
    from piper import PiperVoice  # It loads ONNX Runtime, which a run from the cache never needs.

    model = f"en/en_US/{name}/medium/en_US-{name}-medium.onnx"
    return PiperVoice.load(fetch("rhasspy/piper-voices", [model, f"{model}.json"]) / model, include_alignments=True)


def speak(voice: "PiperVoice", request: Request) -> Samples:
    """Say a request, at the voice's own rate."""
    rate = voice.config.sample_rate
    sentences = voice.phonemize(request.before)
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
