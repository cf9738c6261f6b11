"""A labelled clip, and the list of them that a run keeps."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

from pydantic import TypeAdapter, ValidationError

from mindpace import atomic, checkpoints
from mindpace.errors import MindpaceError
from mindpace.formulation.evidence import CUES, Finding
from mindpace.training.rows import Split

FILE, KIND, VERSION = "clips.json", "list of clips", 1


@dataclass(frozen=True)
class Sample:
    audio: Path
    fake: bool
    speaker: str
    """For a fake that was made to match a recording, that recording's."""
    source: str
    """Clips that share it are cut from one recording, or say its words."""
    generator: str = ""
    split: Split | None = None
    fold: int = 0
    traces: tuple[Finding, ...] = ()
    same_speaker: bool = False
    """A fake in the voice of its real counterpart."""
    plain: bool = False
    """A fake into which no cue was injected."""
    change: str = ""
    """How grounding perturbed it."""

    @property
    def cues(self) -> frozenset[str] | None:
        """Those that at least half of its traces name. None if nobody has said."""
        if not self.traces:
            return None if self.fake else frozenset()
        votes = Counter(cue for trace in self.traces for cue in trace.cues)
        return frozenset(cue for cue in CUES if 2 * votes[cue] >= len(self.traces))


_LIST = TypeAdapter(list[Sample])


def write_samples(folder: Path, samples: Sequence[Sample]) -> None:
    portable = [replace(sample, audio=sample.audio.relative_to(folder)) for sample in samples]
    listed = {"clips": _LIST.dump_python(portable, mode="json", exclude_defaults=True)}
    atomic.write(folder / FILE, checkpoints.describe(KIND, VERSION, listed).encode())


def read_samples(folder: Path) -> list[Sample]:
    try:
        samples = _LIST.validate_python(checkpoints.read_config(folder, KIND, VERSION, FILE).get("clips"))
    except ValidationError as error:
        raise MindpaceError(f"{folder / FILE} is damaged: {error.errors()[0]['msg']}") from error
    return [replace(sample, audio=(folder / sample.audio).absolute()) for sample in samples]


def dealt(samples: Sequence[Sample], folds: int, seed: int) -> list[Sample]:
    """Each speaker's clips go to one fold. Those with only real clips, only fakes or both are each spread evenly."""
    classes = defaultdict(set)
    for sample in samples:
        classes[sample.speaker].add(sample.fake)
    speakers = Random(seed).sample(sorted(classes), len(classes))
    speakers.sort(key=lambda speaker: sorted(classes[speaker]))
    fold_of = {speaker: number % folds for number, speaker in enumerate(speakers)}
    return [replace(sample, fold=fold_of[sample.speaker]) for sample in samples]


def has_both(samples: Sequence[Sample]) -> bool:
    return len({sample.fake for sample in samples}) == 2


def balanced(samples: Sequence[Sample]) -> list[Sample]:
    """The rarer class is repeated, or the model would learn that nine voices in ten are fake."""
    classes = [kind for fake in (False, True) if (kind := [sample for sample in samples if sample.fake == fake])]
    return [kind[index % len(kind)] for index in range(max(map(len, classes), default=0)) for kind in classes]
