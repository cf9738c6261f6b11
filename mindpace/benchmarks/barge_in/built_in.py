"""The built-in scenarios, and those made from a folder of recordings."""

import tomllib
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib import resources
from itertools import zip_longest
from pathlib import Path

import numpy as np
from numpy.random import Generator

from mindpace.audio import Samples
from mindpace.benchmarks.barge_in import noises
from mindpace.benchmarks.barge_in.scenarios import ECHOING, INTERRUPTING, SPOKEN, Kind, Scenario, Source
from mindpace.benchmarks.cases import load_cases
from mindpace.benchmarks.room import Echo
from mindpace.benchmarks.spoken_requests import PEAK, Request, spoken_steadily
from mindpace.errors import MindpaceError

SYNTHESISED_CASES = 40
SILENCE_SECONDS = 15.0  # Of each case: ten minutes in all.
QUIETEST_DB = {"one-word": -20.0, "backchannel": -10.0}  # Other speech is up to 6 dB below `PEAK`.
# The ends of both ranges come first and often, since they are where cancellers fail.
ECHO_DELAYS_MS = (600, 40, 140, 320, 80, 480, 220)
ECHO_LOSSES_DB = (10, 18, 30, 14, 24)
NOISES = ("cough", *noises.EVENTS)  # Coughs twice as often: they are the nearest to speech.

PHRASES = tomllib.loads(resources.files(__package__).joinpath("phrases.toml").read_text(encoding="utf-8"))


def written_phrases(kind: Kind) -> list[tuple[str, Request]]:
    """Voices and their phrases, taking turns, so that the first few cases differ in voice."""
    by_voice = PHRASES["interruption" if kind in INTERRUPTING else kind]
    columns = [[(voice, Request.parse(line)) for line in lines] for voice, lines in by_voice.items()]
    return [phrase for row in zip_longest(*columns) for phrase in row if phrase]


def built_in(kind: Kind, seed: int) -> list[Scenario]:
    if kind not in SPOKEN:
        return [_synthesised(kind, index, seed) for index in range(SYNTHESISED_CASES)]
    phrases = written_phrases(kind)
    return [
        _staged(f"{kind}-{index + 1:02}-{voice}", kind, "built-in", index, seed, clip, request.label)
        for index, ((voice, request), clip) in enumerate(zip(phrases, spoken_steadily(phrases), strict=True))
    ]


def recorded(folder: Path, kinds: Sequence[Kind], most: int, seed: int) -> Iterator[Scenario]:
    """A random choice of the recordings for each kind: single words as turns, and the others as interruptions."""
    cases = load_cases(folder)
    if unknown := [case.name for case in cases if not case.transcript]:
        raise MindpaceError(f"{folder / unknown[0]} needs a transcript in metadata.jsonl or metadata.csv")
    for kind in kinds:
        if kind in (*INTERRUPTING, "one-word"):
            fitting = [case for case in cases if (" " in (case.transcript or "")) == (kind in INTERRUPTING)]
            for index, choice in enumerate(_random(kind, seed).permutation(len(fitting))[:most]):
                case = fitting[choice]
                name = f"{kind}-{folder.resolve().name}/{case.name}"
                yield _staged(name, kind, "recorded", index, seed, case.samples, case.transcript or "")


def _synthesised(kind: Kind, index: int, seed: int) -> Scenario:
    name = f"{kind}-{index + 1:02}"
    scenario, random = _staged(name, kind, "built-in", index, seed), _random(f"sound of {name}", seed)
    if kind == "noise":
        noise = NOISES[index % len(NOISES)]
        return replace(scenario, text=noise).sounding(noises.event(noise, random))
    if kind == "silence":
        background = list(noises.BACKGROUNDS)[index % len(noises.BACKGROUNDS)]
        events = [NOISES[choice] for choice in random.integers(len(NOISES), size=index % 4)]
        scenario = replace(scenario, text=", ".join([background, *events]))
        return scenario.sounding(noises.ambience(background, events, SILENCE_SECONDS, random))
    return scenario


def _staged(
    name: str, kind: Kind, source: Source, index: int, seed: int, speech: Samples | None = None, text: str = ""
) -> Scenario:
    """Sets the scene: which reply, how far into it, how loud, and through which echo."""
    random = _random(name, seed)
    # A reply that ends within the case shows whether its last echo is taken for a turn.
    prompts = PHRASES["prompts"]["short" if kind == "echo" and index % 2 else "long"]
    after = round(random.uniform(*((1.5, 3.0) if kind in ECHOING else (0.6, 1.6))), 2)
    scenario = Scenario(name, kind, source, text=text, prompt=prompts[random.integers(len(prompts))], after=after)
    if kind in ECHOING:
        delay, loss = ECHO_DELAYS_MS[index % len(ECHO_DELAYS_MS)], ECHO_LOSSES_DB[index % len(ECHO_LOSSES_DB)]
        scenario = replace(scenario, echo=Echo(delay, loss, reflections=index % 3 == 2))
    if speech is None:
        return scenario
    peak = PEAK * 10 ** (random.uniform(QUIETEST_DB.get(kind, -6.0), 0) / 20)
    return scenario.saying(speech).amplified(peak / np.abs(speech).max())


def _random(name: str, seed: int) -> Generator:
    """A stream for each name, so that a case does not change with the choice of the others."""
    return np.random.default_rng([seed, zlib.crc32(name.encode())])
