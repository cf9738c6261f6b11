"""Writes the listening tasks as clips and rows."""

from collections.abc import Mapping
from pathlib import Path
from random import Random

from rich.console import Console
from rich.progress import track

from mindpace.audio.files import write_audio
from mindpace.core.clock import RATE
from mindpace.training.listening import scenes
from mindpace.training.listening.takes import Takes
from mindpace.training.listening.tasks import TASKS, texts
from mindpace.training.rows import Row, Split, Turn, write_rows

ROWS = "listening.jsonl"
# There are too few voices for validation to have its own.
KNOWN_VOICES, TEST_VOICES = ("ljspeech", "john", "bryce", "cori"), ("kristin", "norman")
# Shares of the clips.
UNCLEAR, SPOKEN, TWO_SENTENCES, LATER_IN_A_CALL = 0.12, 0.6, 0.55, 0.2


def build(folder: Path, clips: Mapping[Split, int], seed: int = 0) -> Path:
    """Returns the file of rows. It is written last, so a folder that has it is complete."""
    rows = []
    for split, count in clips.items():
        takes = Takes(split, seed)
        for index in track(range(count), f"Making {split} clips", console=Console(stderr=True), disable=not count):
            rows += _clip(folder, split, index, takes, Random(f"{seed} {split} {index}"))
    write_rows(folder / ROWS, rows)
    return folder / ROWS


def _clip(folder: Path, split: Split, index: int, takes: Takes, random: Random) -> list[Row]:
    """The clip's main task is asked aloud in it, or typed after it. In training, all its other tasks are typed too."""
    rounds, place = divmod(index, len(TASKS))
    main = list(TASKS)[place]
    answers = list(TASKS[main])
    truth, sentences = _truth(main, answers[rounds % len(answers)], random)
    spoken = random.random() < SPOKEN
    script = [*[None] * (sentences - 1), main if spoken else None]
    voices = TEST_VOICES if split == "test" else KNOWN_VOICES
    audio, words, speakers = scenes.record(truth, script, voices, takes, random)
    path = Path(split) / f"{index:05}.wav"
    write_audio(folder / path, audio, RATE)
    earlier = _earlier(random) if split == "train" and random.random() < LATER_IN_A_CALL else []

    def row(task: str) -> Row:
        typed = [] if spoken and task == main else [Turn(role="user", content=random.choice(texts(task, split)))]
        reply = Turn(role="assistant", content=TASKS[task][truth[task]])
        return Row(
            id=f"{split}-{index}-{task}",
            task=task,
            split=split,
            speaker="+".join(speakers),
            messages=(*earlier, Turn(role="user", content=words, audio=path), *typed, reply),
            answer=truth[task],
            choices=tuple(TASKS[task]),
        )

    return [row(task) for task in (truth if split == "train" else [main])]


def _truth(main: str, answer: str, random: Random) -> tuple[dict[str, str], int]:
    """The answers that the clip is to have, and its number of sentences."""
    drawn = {task: random.choice(list(answers)) for task, answers in TASKS.items()}
    truth = {task: drawn[task] for task in TASKS if task == "speakers" or random.random() > UNCLEAR} | {main: answer}
    sentences = 2 if main == "speakers" or random.random() < TWO_SENTENCES else 1
    if sentences == 1 or main == "pitch":
        truth["speakers"] = "one"
    if truth["speakers"] == "two":
        truth.pop("pitch", None)
    return truth, sentences


def _earlier(random: Random) -> list[Turn]:
    """An exchange about another clip, whose answer must not be repeated blindly."""
    task = random.choice(list(TASKS))
    question, reply = random.choice(texts(task, "train")), random.choice(list(TASKS[task].values()))
    return [Turn(role="user", content=question), Turn(role="assistant", content=reply)]
