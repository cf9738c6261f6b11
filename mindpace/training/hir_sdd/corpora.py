"""Finds labelled recordings: by ASVspoof's protocol files, or in `real` and `fake` folders."""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mindpace.audio.folders import AUDIO_SUFFIXES, find_recordings
from mindpace.errors import MindpaceError
from mindpace.training.hir_sdd.samples import Sample
from mindpace.training.rows import Faults, Split, numbered_lines

IS_FAKE = {"real": False, "bonafide": False, "fake": True, "spoof": True}
SPLITS: dict[Split, set[str]] = {
    "train": {"train", "trn", "training"},
    "validation": {"dev", "val", "validation"},
    "test": {"eval", "test", "testing"},
}
PROTOCOL_SUFFIXES = (".txt", ".tsv", ".csv")
FIRST_KEY_COLUMN = 4  # Each year's layout has the speaker, the utterance, and later the attack and then the key.


def read_labelled(data: Path) -> list[Sample]:
    """Empty if `data` has neither form."""
    if not data.is_dir():
        samples = _from_protocols([data], _audio_below(data.parent) or _audio_below(data.parent.parent))
    elif protocols := [file for file in sorted(data.rglob("[!.]*")) if _is_protocol(file)]:
        samples = _from_protocols(protocols, _audio_below(data))
    else:
        samples = list(_from_folders(data))
    splits = {sample.split for sample in samples}
    if "train" not in splits or not splits & {"validation", "test"}:
        return [replace(sample, split=None) for sample in samples]
    moved: dict[Split | None, Split] = {None: "train"} if "test" in splits else {None: "train", "validation": "test"}
    return [replace(sample, split=moved.get(sample.split, sample.split)) for sample in samples]


def speaker_of(file: Path) -> str:
    """What its name starts with. LJSpeech's names start with the chapter, and have one reader."""
    return "ljspeech" if re.match(r"LJ\d{3}-", file.name, re.IGNORECASE) else re.split(r"[-_ ]", file.stem)[0].lower()


def _from_folders(data: Path) -> Iterator[Sample]:
    for name, file, _ in find_recordings(data) if _has_class_folder(data) else ():
        folders = name.lower().split("/")[:-1]
        if (at := next((at for at, folder in enumerate(folders) if folder in IS_FAKE), None)) is None:
            raise MindpaceError(f"{file} is in neither a real nor a fake folder")
        fake, inner = IS_FAKE[folders[at]], [folder for folder in folders[at + 1 :] if not _split_in([folder])]
        generator = inner.pop(0) if fake and inner else ""
        yield Sample(file, fake, inner[0] if inner else speaker_of(file), name, generator, _split_in(folders))


def _has_class_folder(data: Path) -> bool:
    return any(path.name.lower() in IS_FAKE and path.is_dir() for path in data.rglob("*"))


def _from_protocols(protocols: list[Path], audio: dict[str, Path]) -> list[Sample]:
    samples: dict[str, Sample] = {}
    with Faults() as faults:
        for protocol in protocols:
            lines = [(number, _cells(line)) for number, line in numbered_lines(protocol)]
            if not any(_utterance(cells) in audio for _, cells in lines) and len(protocols) > 1:
                print(f"{protocol} is left out, since none of its audio is here", file=sys.stderr)
                continue
            split = _split_in(re.split(r"[^a-z]+", protocol.stem.lower()))
            for number, cells in lines:
                with faults.at(f"{protocol}:{number}"):
                    sample = _listed(cells, audio, split)
                    if samples.setdefault(sample.source, sample) != sample:
                        raise MindpaceError(f"{cells[1]} is listed twice, with another label or split")
    if not samples:
        raise MindpaceError(f"{protocols[0]} lists no audio file that is here")
    return list(samples.values())


def _listed(cells: list[str], audio: dict[str, Path], split: Split | None) -> Sample:
    if (key := _key_column(cells)) is None:
        raise MindpaceError("expected a speaker, an utterance, and later an attack and then bonafide or spoof")
    if (name := _utterance(cells)) not in audio:
        raise MindpaceError(f"there is no audio file for {cells[1]!r}")
    fake = IS_FAKE[cells[key].lower()]
    generator = cells[key - 1].upper().strip("-") if fake else ""
    return Sample(audio[name], fake, cells[0].lower(), name, generator, split)


def _is_protocol(file: Path) -> bool:
    """ASVspoof 5's second track is about speaker verification."""
    if file.suffix.lower() in PROTOCOL_SUFFIXES and "track_2" not in file.name.lower():
        with suppress(MindpaceError):  # Some other file of the corpus.
            return any(_key_column(_cells(line)) for _, (_, line) in zip(range(1), numbered_lines(file), strict=False))
    return False


def _cells(line: str) -> list[str]:
    return re.findall(r'[^\s,;"]+', line)


def _utterance(cells: list[str]) -> str:
    return Path(cells[1]).stem.lower() if len(cells) > 1 else ""


def _key_column(cells: list[str]) -> int | None:
    return next((at for at in range(FIRST_KEY_COLUMN, len(cells)) if cells[at].lower() in ("bonafide", "spoof")), None)


def _split_in(words: Iterable[str]) -> Split | None:
    return next((split for word in words for split, names in SPLITS.items() if word in names), None)


def _audio_below(folder: Path) -> dict[str, Path]:
    return {file.stem.lower(): file for file in sorted(folder.rglob("[!.]*")) if file.suffix.lower() in AUDIO_SUFFIXES}
