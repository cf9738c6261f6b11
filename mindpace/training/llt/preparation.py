"""Turns questions about recordings into traces, a stage at a time."""

import json
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import cache, partial
from pathlib import Path
from random import Random
from typing import Literal, get_args

import torch
from pydantic import Field

from mindpace.core.clock import RATE
from mindpace.errors import MindpaceError
from mindpace.formulation.ears import LONGEST_WITH_WORDS
from mindpace.training.listening.reasoning import puzzle_of
from mindpace.training.llt.authors import Author, Teachers, Truth, is_wrong, truth_of
from mindpace.training.llt.describers import DescriptionSettings, Tools, describers
from mindpace.training.llt.items import Item, Preparing, check_items, read_items
from mindpace.training.llt.prompting import Prompts
from mindpace.training.llt.sidecar import Sidecar
from mindpace.training.llt.steps import Steps
from mindpace.training.llt.streaming import Step, run_stage
from mindpace.training.policy.rollouts import Roller
from mindpace.training.retrying import Dropped
from mindpace.training.rows import Turn, files_at
from mindpace.training.run import AnyRun
from mindpace.training.settings import Section
from mindpace.training.teachers import Memo, Teacher, TeacherChoice

FOLDER, MEMO = "stages", "teachers.sqlite"
PREPARING: tuple[Preparing, ...] = get_args(Preparing)
SAMPLES = 8  # Tries that the starting model gets to go wrong.


class Writing(Section):
    teacher: TeacherChoice = TeacherChoice()
    """Without one, traces are written from the truth of the reasoning tasks."""
    thinker: TeacherChoice = TeacherChoice()
    """Writes the continuations, if the teacher is not to."""
    at_once: int = Field(8, ge=1, le=512)
    prompts: str = ""
    description: DescriptionSettings = DescriptionSettings()
    wrong_from: Literal["teacher", "model"] = "teacher"
    long_by: Literal["continuing", "rewriting"] = "continuing"
    must_cite_sound: bool = True
    longest_speech: float = Field(LONGEST_WITH_WORDS / RATE, gt=0)
    """The seconds that the model hears of a recording with words."""


class Preparation:
    def __init__(self, run: AnyRun, settings: Writing, stages: Sequence[str]) -> None:
        """Faults in the settings, the prompts and the sidecar show here, before any work."""
        self._run = run
        self._settings = settings
        self._stages = [stage for stage in PREPARING if stage in stages]
        self._prompts = Prompts(Path(settings.prompts) if settings.prompts else None)
        described = settings.description
        if not settings.teacher.named and (settings.thinker.named or settings.long_by == "rewriting"):
            raise MindpaceError("a thinker and rewriting need a teacher: set teacher.url or teacher.model")
        if (
            "describe" in stages
            and "acoustic" in described.parts
            and described.viewer.model
            and not described.viewer.url
        ):
            raise MindpaceError("only a server can read a spectrogram: set description.viewer.url")
        self._sidecar_file = Path(described.sidecar).resolve() if described.sidecar else None
        self._sidecar = Sidecar(self._sidecar_file) if self._sidecar_file else None

    def close(self) -> None:
        if self._sidecar:
            self._sidecar.close()

    def check(self, source: Path) -> None:
        if not check_items(self._files(source), self._check):
            raise MindpaceError(f"{source} holds no rows")

    def result(self, source: Path) -> list[Path]:
        """Where the items are once `run` is over."""
        return [self._file(self._stages[-1])] if self._stages else self._files(source)

    def run(self, source: Path, roller: Callable[[], Roller]) -> None:
        """`roller` is the starting model's."""
        files, pending = self._files(source), [*self._stages]
        while pending and self._file(pending[0]).exists():
            files = [self._file(pending.pop(0))]
        if len(pending) < len(self._stages):
            check_items(files, self._check, any_size=True)  # A person may have edited it.
        with ExitStack() as stack:
            steps = self._steps(stack, roller) if pending else {}
            for stage in pending:
                at_once = 1 if stage == "wrong" and self._settings.wrong_from == "model" else self._settings.at_once
                run_stage(stage, steps[stage], read_items(files), self._file(stage), at_once)
                files = [self._file(stage)]

    def _files(self, source: Path) -> list[Path]:
        """The sidecar may lie among the rows."""
        return [file for file in files_at(source) if file.resolve() != self._sidecar_file]

    def _file(self, stage: Preparing) -> Path:
        return self._run.out / FOLDER / f"{stage}.jsonl"

    def _check(self, item: Item) -> None:
        """That the stages to be run will find what they need."""
        pending = {stage for stage in self._stages if item.needs(stage)}
        if "short" not in item.traces and "right" not in pending and pending - {"describe"}:
            raise MindpaceError("the row has no thought: add the stage 'right'")
        has = {"right": "short" in item.traces, "wrong": "wrong" in item.traces or self._settings.wrong_from == "model"}
        if all(stage == "describe" or has.get(stage) for stage in pending):
            return
        if not self._settings.teacher.named:
            truth_of(item)
        elif not item.description and "describe" not in pending:
            raise MindpaceError("the row has no description: add the stage 'describe'")

    def _steps(self, stack: ExitStack, roller: Callable[[], Roller]) -> dict[Preparing, Step]:
        run, settings, described = self._run, self._settings, self._settings.description
        memo = stack.enter_context(closing(Memo(run.out / MEMO)))

        @cache
        def hired(choice: TeacherChoice) -> Teacher | None:
            return stack.enter_context(closing(Teacher(choice, memo, run.device.type))) if choice.named else None

        teacher = hired(settings.teacher)
        thinker = hired(settings.thinker) or teacher
        teachers = teacher and thinker and Teachers(teacher, thinker, self._prompts, settings.must_cite_sound)
        author: Author = teachers or Truth()
        tools = Tools(described, memo, run.device.type, torch.get_num_threads())
        every = describers(tools, self._prompts, hired(described.captioner), hired(described.viewer), self._sidecar)
        steps = Steps(
            run.seed,
            author,
            tools.transcript,
            {part: each for part, each in every.items() if part in described.parts},
            known=lambda item: "" if teachers else _known(item),
            mistake=partial(_sampled, roller, memo) if settings.wrong_from == "model" else author.wrong,
            rewrite=teachers.rewritten if teachers and settings.long_by == "rewriting" else None,
            longest_speech=settings.longest_speech,
        )
        each = (steps.describe, steps.right, steps.harder, steps.wrong, steps.lengthen)
        return dict(zip(PREPARING, each, strict=True))


def _known(item: Item) -> str:
    puzzle = puzzle_of(item.row)
    return f"Known by construction: {json.dumps(puzzle.heard)}" if puzzle else ""


def _sampled(roller: Callable[[], Roller], memo: Memo, item: Item, random: Random) -> Turn:
    """A mistake that the starting model makes by itself."""
    seed = random.getrandbits(32)

    def draw() -> list[tuple[str, str]]:
        (group,) = roller().roll([item.row], SAMPLES, 1.0, [seed])
        return [(each.reply.thought.strip(), each.reply.text) for each in group.rollouts if not each.reply.cut_short]

    for thought, reply in memo.recall(("sampled", item.row.model_dump_json(), seed), draw):
        if thought and is_wrong(item, reply):
            return Turn(role="assistant", thought=thought, content=reply)
    raise Dropped("no sample thought its way to a wrong answer")
