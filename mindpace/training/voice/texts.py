"""Sentences for the teacher to say: the user's own, mixed with the kind that an assistant says."""

import random
import re
import tomllib
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

from mindpace.audio.folders import AUDIO_SUFFIXES, find_recordings, read_text
from mindpace.core.speakable import speakable
from mindpace.errors import MindpaceError

TEMPLATES = Path(__file__).with_name("templates.toml")
WORDNET_FILES = ("data.adj", "data.adv", "data.noun", "data.verb")
LONGEST = 32  # words
JOINTS = (", and ", ", but ", ", so ", ", ", " because ", " when ", ", although ", "; ", ": ", " and ", " if ", ", or ")
FRAMES = ("Did you know that {}?", "Is it true that {}?", "Do you think {}?", "Well, {}.", "For example, {}!")


def read_transcripts(path: Path) -> dict[Path, str]:
    """The recordings in a folder, with their transcripts in spoken form. Nothing, if it holds no audio."""
    if not any(file.suffix.lower() in AUDIO_SUFFIXES for file in path.rglob("*")):
        return {}
    transcripts = {}
    for _, file, transcript in find_recordings(path):
        if not (spoken := _spoken(transcript or "")):
            raise MindpaceError(f"{file} has no transcript: give it one in {path / 'metadata.csv'} or metadata.jsonl")
        transcripts[file] = spoken
    return transcripts


def read_sentences(path: Path) -> list[str]:
    """The sentences of a text file or of a folder's .txt files, or the examples in WordNet's folder."""
    if all((path / name).is_file() for name in WORDNET_FILES):
        database = "".join(read_text(path / name) for name in WORDNET_FILES)
        text = "\n".join(re.findall(r'"([A-Za-z][A-Za-z,\'?! -]{14,})"', database))
    else:
        text = "\n".join(map(read_text, sorted(path.rglob("*.txt")) if path.is_dir() else [path]))
    found = (each.strip() for each in re.split(r"\n|(?<=[a-z]{3}[.?!])\s+", text))
    sentences = list(dict.fromkeys(each for each in found if re.search("[A-Za-z]", each)))
    sentences = [each for each in sentences if len(each.split()) <= LONGEST]
    if not sentences:
        raise MindpaceError(f"{path} holds no sentence of up to {LONGEST} words, and no recordings with transcripts")
    return sentences


def script(sentences: list[str], seed: int) -> Iterator[str]:
    """Lines in their spoken form, without end. Half are the given sentences as they stand, if there are any."""
    chance = random.Random(seed)
    templates = tomllib.loads(TEMPLATES.read_text("utf-8"))
    own = cycle(chance.sample(sentences, len(sentences)))

    def fill(slot: str) -> str:
        if limits := re.fullmatch(r"(\d+)-(\d+)", slot):
            return str(chance.randint(int(limits[1]), int(limits[2])))
        return re.sub(r"\{(.+?)\}", lambda inner: fill(inner[1]), chance.choice(templates[slot]))

    while True:
        draw = chance.random() * (1 if sentences else 0.3)
        if draw < 0.06:
            line = fill("short")
        elif draw < 0.3:
            line = fill("line")
        elif draw < 0.42:
            line = next(own).rstrip(".?!") + chance.choice(JOINTS) + next(own)
        elif draw < 0.48:
            line = chance.choice(FRAMES).format(next(own).rstrip(".?!"))
        elif draw < 0.5:
            line = chance.choice(next(own).split()).strip(".,?!") + chance.choice(".?!")
        else:
            line = next(own)
        if spoken := _spoken(line):
            yield spoken


def _spoken(text: str) -> str:
    """With a stop at its end, by which the network knows a whole sentence."""
    spoken = speakable(text).rstrip(",;:")
    return spoken if not spoken or spoken.endswith((".", "?", "!")) else f"{spoken}."
