"""Which voice a name stands for. A name is checked at once, and its model is loaded later."""

from dataclasses import dataclass
from pathlib import Path

from mindpace.articulation.piper_files import TEACHER, VOICE_FILES
from mindpace.articulation.voice import Speech, Voice
from mindpace.checkpoints import DESCRIPTION
from mindpace.errors import MindpaceError

PIPER, RVQ = "piper", "rvq"
DEFAULT_VOICE = RVQ


@dataclass(frozen=True)
class Choice:
    folder: Path | None
    """The RVQ voice's checkpoint, or None for Piper."""
    speaker: str

    def load(self, threads: int, device: str = "cpu") -> Voice:
        if self.folder:
            from mindpace.articulation.rvq import RvqVoice

            return _Preferring(RvqVoice(threads, self.folder, device), self.speaker)
        if device != "cpu":
            raise MindpaceError(f"Piper runs only on the CPU; device {device!r} needs the voice {RVQ!r}")
        from mindpace.articulation.piper import Piper

        return Piper(threads, self.speaker)


def choose(name: str) -> Choice:
    """`piper`, `rvq` or a folder that `train voice` wrote, each with an optional `:SPEAKER`; or a speaker of `rvq`."""
    model, colon, speaker = name.rpartition(":")
    if not colon or _folder(name):
        model, speaker = name, ""
    if model == PIPER:
        return Choice(None, _among(list(VOICE_FILES), speaker or TEACHER, model))
    from mindpace.articulation.rvq import SHIPPED, speakers_in

    folder = SHIPPED if model == RVQ else _folder(model)
    if folder:
        speakers = speakers_in(folder)
        return Choice(folder, _among(speakers, speaker or speakers[0], model))
    if name not in (shipped := speakers_in(SHIPPED)):
        known = ", ".join([RVQ, *shipped, PIPER])
        raise MindpaceError(
            f"there is no voice {name!r}; use {known}, or a folder with the {DESCRIPTION} that `train voice` writes"
        )
    return Choice(SHIPPED, name)


def _folder(name: str) -> Path | None:
    """Only a folder that holds a model counts, so that one of recordings does not hide the speaker of its name."""
    try:
        path = Path(name).expanduser()
        return path if name and (path / DESCRIPTION).exists() else None
    except (OSError, RuntimeError):  # An over-long name, or the home of an unknown user.
        return None


def _among(speakers: list[str], speaker: str, model: str) -> str:
    if speaker not in speakers:
        raise MindpaceError(f"the voice {model!r} has no speaker {speaker!r}; use {', '.join(speakers)}")
    return speaker


class _Preferring:
    """A voice with another of its speakers as the default."""

    def __init__(self, voice: Voice, speaker: str) -> None:
        self._voice = voice
        self.rate = voice.rate
        self.speakers = [speaker, *(other for other in voice.speakers if other != speaker)]

    def begin(self, speaker: str) -> Speech:
        return self._voice.begin(speaker)
