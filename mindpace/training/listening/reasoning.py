"""Writes the reasoning tasks as clips and rows, and beside each clip the puzzles that were made of it."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from random import Random

from pydantic import TypeAdapter, ValidationError
from rich.console import Console
from rich.progress import track

from mindpace import atomic, checkpoints
from mindpace.audio.files import write_audio
from mindpace.core.clock import RATE
from mindpace.errors import MindpaceError
from mindpace.training.listening import scenes
from mindpace.training.listening.build import KNOWN_VOICES, TEST_VOICES
from mindpace.training.listening.puzzles import KINDS, Puzzle
from mindpace.training.listening.takes import Takes
from mindpace.training.listening.tasks import TASKS
from mindpace.training.rows import Row, Split, Turn, write_rows

ROWS = "reasoning.jsonl"
TRUTH, KIND, VERSION = ".truth.json", "puzzles", 1
# A clip that may have two speakers has no one pitch. Few are of that kind, since the ears tell speakers least well.
ONE_VOICE, MAYBE_TWO = ("pace", "pitch", "noise"), ("pace", "noise", "speakers")
MAYBE_TWO_SHARE = 0.15

_PUZZLES = TypeAdapter(dict[str, Puzzle])


def build(folder: Path, scenes_by_split: Mapping[Split, int], seed: int = 0) -> Path:
    """Returns the file of rows. It is written last, so a folder that has it is complete."""

    def rows() -> Iterator[Row]:
        for split, count in scenes_by_split.items():
            takes = Takes(split, seed)
            for index in track(range(count), f"Making {split} clips", console=Console(stderr=True), disable=not count):
                yield from _scene(folder, split, index, takes, Random(f"reasoning {seed} {split} {index}"))

    write_rows(folder / ROWS, rows())
    return folder / ROWS


def puzzle_of(row: Row) -> Puzzle | None:
    """None for a row that `build` did not write."""
    audio = next((turn.audio for turn in row.messages if turn.audio), None)
    if audio is None or not (file := audio.with_suffix(TRUTH)).is_file():
        return None
    try:
        return _PUZZLES.validate_python(checkpoints.read_config(file.parent, KIND, VERSION, file.name)).get(row.id)
    except ValidationError as error:
        raise MindpaceError(f"{file} is damaged: {error.errors()[0]['msg']}") from error


def _scene(folder: Path, split: Split, index: int, takes: Takes, random: Random) -> list[Row]:
    """Kinds and their answers take turns. In training, a single recording is asked about in every way."""
    place, turn = divmod(index, len(KINDS))
    main = KINDS[turn]
    traits = MAYBE_TWO if main != "change" and random.random() < MAYBE_TWO_SHARE else ONE_VOICE
    facts = {trait: random.choice(list(TASKS[trait])) for trait in traits}
    kinds = [main] if split != "train" or main == "change" else [kind for kind in KINDS if kind != "change"]
    # Twelve is a multiple of every number of choices. In turn, one scene's answers would give each other away.
    places = {kind: place if kind == main else random.randrange(12) for kind in kinds}
    puzzles = {f"{split}-{index}-{kind}": Puzzle.posed(kind, facts, places[kind], random) for kind in kinds}

    voices = TEST_VOICES if split == "test" else KNOWN_VOICES
    among = voices if traits == MAYBE_TWO else [random.choice(voices)]
    paths, turns = [], []
    for letter, truth in zip("ab", puzzles[f"{split}-{index}-{main}"].heard, strict=False):
        script = [None] * (2 if traits == MAYBE_TWO else 1)
        audio, words, speakers = scenes.record(truth, script, among, takes, random)
        paths.append(Path(split) / f"{index:05}{letter}.wav")
        write_audio(folder / paths[-1], audio, RATE)
        turns.append(Turn(role="user", content=words, audio=paths[-1]))
    described = checkpoints.describe(KIND, VERSION, _PUZZLES.dump_python(puzzles, mode="json"))
    atomic.write(folder / paths[0].with_suffix(TRUTH), described.encode())
    return [
        Row(
            id=name,
            task=puzzle.kind,
            split=split,
            speaker="+".join(speakers),
            messages=(
                *turns,
                Turn(role="user", content=puzzle.question(split, random)),
                Turn(role="assistant", thought=puzzle.thought, content=puzzle.reply),
            ),
            answer=puzzle.answer,
            choices=puzzle.choices,
        )
        for name, puzzle in puzzles.items()
    ]
