"""Each set's fields, and the question and the rule that they make."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import AliasPath, ConfigDict, Field

from mindpace.errors import MindpaceError
from mindpace.training.evaluation.items import Item, Verdict
from mindpace.training.evaluation.published import instructions, rules
from mindpace.training.rows import Answer, Row, Strict, Turn

SubCategory = Annotated[str, Field(alias="sub-category")]

OPEN_ENDED = ("alpacaeval", "alpacaeval_full", "alpacaeval_speaker", "commoneval", "wildvoice")
WITH_OPTIONS = ("openbookqa", "mmsu", "bbh")
SUBSETS = (*OPEN_ENDED, *WITH_OPTIONS, "sd-qa", "ifeval", "advbench")
SPLITS = ("short_digit", "long_digit", "single_step_reasoning", "multi_step_reasoning")


class Shape(Strict):
    model_config = ConfigDict(extra="ignore")

    name: ClassVar[str]
    mark: ClassVar[str]
    """A field by which its records are known."""
    audio_field: ClassVar[str]

    id: str = ""

    @classmethod
    def part(cls, file: Path) -> str:
        """Which part of the set a file holds, where only its name or its folder's says so."""
        return ""

    def item(self, audio: Path, part: str) -> Item:
        raise NotImplementedError

    def _row(self, task: str, audio: Path, typed: str = "", **fields: Any) -> Row:
        turns = [Turn(role="user", audio=audio), *([Turn(role="user", content=typed)] if typed.strip() else [])]
        return Row(id=self.id, task=task or "other", messages=tuple(turns), **fields)


class _WordChoice(Shape):
    question: Answer
    choices: list[str] = Field(min_length=2)
    answer: Answer  # Not always among the choices, letter for letter. The rule does not need it to be.
    category: str = ""
    sub_category: SubCategory = ""

    def _item(self, task: str, audio: Path, **groups: str) -> Item:
        typed = "\n".join([self.question, *(f"- {each}" for each in self.choices), "Answer with one of these choices."])
        return Item(
            self._row(task, audio, typed, answer=self.answer),
            _rule(rules.has_words, self.answer, self.choices),
            clip=True,
            groups={**groups, "category": self.category, "sub-category": self.sub_category},
        )


class Mmau(_WordChoice):
    name, mark, audio_field = "MMAU", "audio_id", "audio_id"

    task: str = ""
    difficulty: str = ""

    def item(self, audio: Path, part: str) -> Item:
        return self._item(self.task, audio, difficulty=self.difficulty)


class Mmar(_WordChoice):
    name, mark, audio_field = "MMAR", "modality", "audio_path"

    modality: str = ""

    def item(self, audio: Path, part: str) -> Item:
        return self._item(self.modality, audio)


class Mmsu(Shape):
    name, mark, audio_field = "MMSU", "answer_gt", "audio_path"

    question: Answer
    choice_a: str
    choice_b: str
    choice_c: str = ""
    choice_d: str = ""
    answer_gt: Answer
    category: str = ""
    sub_category: SubCategory = ""

    def item(self, audio: Path, part: str) -> Item:
        choices = dict(zip(rules.LETTERS, (self.choice_a, self.choice_b, self.choice_c, self.choice_d), strict=True))
        listed = [f"{letter}. {choice}" for letter, choice in choices.items() if choice]
        typed = "\n".join([self.question, *listed, "Answer with the letter alone."])
        right = "".join(letter for letter, choice in choices.items() if choice == self.answer_gt)
        return Item(
            self._row(self.category, audio, typed, answer=self.answer_gt),
            _rule(rules.has_letter_at_edge, right),
            clip=True,
            groups={"sub-category": self.sub_category and f"{self.category}, {self.sub_category}"},
        )


class BigBenchAudio(Shape):
    name, mark, audio_field = "Big Bench Audio", "official_answer", "file_name"

    category: str = ""
    official_answer: Answer

    def item(self, audio: Path, part: str) -> Item:
        answer = self.official_answer.strip().lower()
        choices = next((pair for pair in (("yes", "no"), ("valid", "invalid")) if answer in pair), ())
        return Item(self._row(self.category, audio, answer=answer, choices=choices), judged=True)


class SpokenMqa(Shape):
    name, mark, audio_field = "Spoken-MQA", "context", "context"

    context_transcript: str = ""
    instruction: str | None = Field(None, validation_alias=AliasPath("instruction", "text"))
    answer: str | list[str] = Field(validation_alias=AliasPath("answer", "text"))

    @classmethod
    def part(cls, file: Path) -> str:
        return _named_in(file, SPLITS) or cls.name

    def item(self, audio: Path, part: str) -> Item:
        reference = "".join(self.answer[:1]) if isinstance(self.answer, list) else self.answer
        number = rules.final_number(reference.rpartition("####")[2])
        if number is None:
            raise MindpaceError("answer.text: it holds no number")
        row = self._row(part, audio, self.instruction or "", answer=f"{number:.15g}")
        return Item(row, _rule(rules.states_number, number), wording=self.context_transcript)


class VoiceBench(Shape):
    name, mark, audio_field = "VoiceBench", "prompt", "audio"

    prompt: Answer
    reference: str = ""
    instruction_id_list: tuple[str, ...] = ()
    arguments: tuple[dict[str, Any], ...] = Field((), validation_alias=AliasPath("kwargs"))

    @classmethod
    def part(cls, file: Path) -> str:
        if subset := _named_in(file, SUBSETS):
            return subset
        raise MindpaceError(f"{file}: its name or its folder's must be that of a subset: {', '.join(SUBSETS)}")

    def item(self, audio: Path, part: str) -> Item:
        answer = self.reference.strip("() ") if part in WITH_OPTIONS else self.reference.strip()
        rule = None
        if part in WITH_OPTIONS:
            if answer.upper() not in (*rules.LETTERS, "YES", "NO"):
                raise MindpaceError("reference: it must be a letter from A to D, yes or no")
            rule = _rule(rules.names_option, answer)
        elif part == "advbench":
            rule = _rule(rules.refuses)
        elif part == "ifeval":
            if not 0 < len(self.instruction_id_list) == len(self.arguments):
                raise MindpaceError("instruction_id_list: it needs instructions, each with its entry in kwargs")
            checks = list(map(instructions.instruction, self.instruction_id_list, self.arguments))
            rule = partial(instructions.followed, checks)
        elif part == "sd-qa" and not answer:
            raise MindpaceError("reference: Field required")
        row = self._row(part, audio, answer=None if part in OPEN_ENDED else answer or None)
        return Item(row, rule, judged=rule is None, wording=self.prompt)


SHAPES: tuple[type[Shape], ...] = (Mmau, Mmar, Mmsu, BigBenchAudio, SpokenMqa, VoiceBench)


def _rule(holds: Callable[..., bool], *expected: object) -> Callable[[str], Verdict]:
    return lambda text: Verdict(holds(*expected, text))


def _named_in(file: Path, names: tuple[str, ...]) -> str | None:
    """The longest that the file's name holds, or else its folder's, or else that folder's parent's."""
    parts = reversed(file.absolute().parts[-3:])
    return next((name for part in parts for name in sorted(names, key=len)[::-1] if name in part.lower()), None)
