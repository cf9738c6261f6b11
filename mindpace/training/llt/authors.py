"""Who writes the questions and traces: teachers from a description, or a constructed task from its own truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Protocol

from mindpace.errors import MindpaceError
from mindpace.measures import as_spoken
from mindpace.training.evaluation.scoring import Reply, is_right
from mindpace.training.evaluation.thoughts import cites_sound
from mindpace.training.listening.puzzles import COUNTS, Puzzle, listed, word
from mindpace.training.listening.reasoning import puzzle_of
from mindpace.training.llt.items import Item
from mindpace.training.llt.prompting import Prompts
from mindpace.training.llt.reading import by_ear, continued, says_yes, sections
from mindpace.training.retrying import Dropped
from mindpace.training.rows import Turn
from mindpace.training.teachers import Request, Teacher

LENGTHS = (0.5, 2)  # Of a wrong trace, against the right one. Otherwise length alone would tell them apart.
VERDICTS = {"Audible": "not solvable by ear", "Correct": "answer not confirmed", "Logical": "logic not confirmed"}


class Author(Protocol):
    """Each raises `Dropped` for what fails a check."""

    def right(self, item: Item) -> Turn: ...

    def harder(self, item: Item, random: Random) -> Item | None:
        """None if there is none to be had."""

    def wrong(self, item: Item, random: Random) -> Turn: ...

    def longer(self, item: Item, start: Turn, cue: str) -> Turn:
        """Goes on from `start`, which is right or wrong, to the right answer."""


@dataclass(frozen=True)
class Teachers:
    teacher: Teacher
    thinker: Teacher
    """Writes the continuations."""
    prompts: Prompts
    must_cite_sound: bool

    def right(self, item: Item) -> Turn:
        return self._verified(item, self._trace(item, *self._ask("right", item, None, ("Thought", "Reply"))))

    def harder(self, item: Item, random: Random) -> Item:
        labels = ("Question", "Choices", "Thought", "Reply", "Answer")
        question, offered, thought, reply, answer = self._ask("harder", item, item.traces["short"], labels)
        if as_spoken(question) == as_spoken(item.question):
            raise Dropped("same question", question)
        choices = [each.strip() for each in offered.replace("\n", "|").split("|")] if item.row.choices else []
        if choices:
            by_words = {as_spoken(choice): choice for choice in choices}
            if len(by_words) < max(2, len(choices)) or "" in by_words or as_spoken(answer) not in by_words:
                raise Dropped("choices", f"{offered}\n{answer}")
            answer = by_words[as_spoken(answer)]
            if not all(f" {words} " in f" {as_spoken(question)} " for words in by_words):
                question += f" Choose {listed(choices, 'or')}."  # The model sees only the messages.
        unanswered = _harder(item, question, answer, choices)
        trace = self._verified(unanswered, self._trace(unanswered, thought, reply), by_ear_too=True)
        return _harder(item, question, answer, choices, trace)

    def wrong(self, item: Item, random: Random) -> Turn:
        right = item.traces["short"]
        thought, reply = self._ask("wrong", item, right, ("Thought", "Reply"))
        if not is_wrong(item, reply):
            raise Dropped("no wrong answer", reply)
        if not LENGTHS[0] <= len(thought) / len(right.thought or "") <= LENGTHS[1]:
            raise Dropped("length", thought)
        return self._heard(item, thought, reply)

    def longer(self, item: Item, start: Turn, cue: str) -> Turn:
        before = (start.thought or "").strip()
        more, reply = self._ask("continue", item, start, ("Continuation", "Reply"), self.thinker, cue=cue)
        trace = self._trace(item, continued(before, cue, more), reply)
        return self._verified(item, trace.model_copy(update={"thought": f"{before}\n{trace.thought}"}))

    def rewritten(self, item: Item) -> Turn:
        """A long trace from scratch."""
        written = self._ask("rewrite", item, None, ("Thought", "Reply"), self.thinker)
        return self._verified(item, self._trace(item, *written))

    def _trace(self, item: Item, thought: str, reply: str) -> Turn:
        if not is_right(item.row, Reply(reply)):
            raise Dropped("wrong answer", f"{thought}\n{reply}")
        return self._heard(item, thought, reply)

    def _heard(self, item: Item, thought: str, reply: str) -> Turn:
        thought = by_ear(thought, item.question)
        if self.must_cite_sound and not cites_sound(thought):
            raise Dropped("cites no sound", thought)
        return Turn(role="assistant", thought=thought, content=reply)

    def _verified(self, item: Item, trace: Turn, *, by_ear_too: bool = False) -> Turn:
        """The user's own questions are taken to be solvable."""
        for label, verdict in zip(VERDICTS, self._ask("verify", item, trace, tuple(VERDICTS)), strict=True):
            if not says_yes(verdict) and (by_ear_too or label != "Audible"):
                raise Dropped(VERDICTS[label], f"{item.question}\n{trace.thought}\n{trace.content}")
        return trace

    def _ask(
        self, name: str, item: Item, trace: Turn | None, labels: Sequence[str], who: Teacher | None = None, **more: str
    ) -> list[str]:
        row = item.row
        fields = {"question": item.question, "choices": " | ".join(row.choices), "answer": row.answer or ""}
        fields |= {"thought": trace.thought or "", "reply": trace.content} if trace else {}
        prompt = self.prompts.render(name, description=item.description, **fields, **more)
        written = (who or self.teacher).ask(Request(self.prompts.render("system"), prompt, f"{labels[0]}:"))
        return sections(written, labels)


class Truth:
    """For the reasoning tasks, whose facts are known by construction."""

    def right(self, item: Item) -> Turn:
        return _solution(truth_of(item))

    def harder(self, item: Item, random: Random) -> Item | None:
        """A question about two facts gives way to one that tests and counts all three."""
        known = truth_of(item)
        if len(known.traits) == len(known.heard[0]):
            return None
        puzzle = Puzzle.posed("count", known.heard[0], random.randrange(len(COUNTS)), random)
        question = puzzle.question(item.row.split or "train", random)
        return _harder(item, question, str(puzzle.answer), puzzle.choices, _solution(puzzle)).changed(puzzle=puzzle)

    def wrong(self, item: Item, random: Random) -> Turn:
        return _solution(truth_of(item).misheard(random))

    def longer(self, item: Item, start: Turn, cue: str) -> Turn:
        """It listens afresh before it says whether the steps hold, so that this verdict can follow from the sound."""
        puzzle, before = truth_of(item), (start.thought or "").strip()
        heard = (listed([word(facts[trait]) for trait in puzzle.traits], "and") for facts in puzzle.heard)
        mended = [step for step in map(puzzle.step, puzzle.traits) if step not in before.splitlines()]
        lines = [before, f"{cue}. To check, it sounds {', then '.join(heard)}."]
        lines += ["I misheard.", *mended, puzzle.conclusion] if mended else [f"That holds. {puzzle.conclusion}"]
        return Turn(role="assistant", thought="\n".join(lines), content=puzzle.reply)


def truth_of(item: Item) -> Puzzle:
    if puzzle := item.puzzle or puzzle_of(item.row):
        return puzzle
    raise MindpaceError("only a teacher can write this row's traces: set teacher.url or teacher.model")


def is_wrong(item: Item, reply: str) -> bool:
    """Where there are choices, it must pick one. A reply that picks none is merely malformed."""
    row = item.row
    picks = (row.model_copy(update={"answer": choice, "accepted": ()}) for choice in row.choices)
    picked = any(is_right(each, Reply(reply)) for each in picks) if row.choices else bool(reply.strip())
    return picked and not is_right(row, Reply(reply))


def _solution(puzzle: Puzzle) -> Turn:
    return Turn(role="assistant", thought=puzzle.thought, content=puzzle.reply)


def _harder(item: Item, question: str, answer: str, choices: Sequence[str], *trace: Turn) -> Item:
    """Another question about the same recordings."""
    kept = [turn for turn in item.row.messages if turn.role == "system" or (turn.role == "user" and turn.audio)]
    changes = {
        "id": f"{item.row.id}-harder",
        "messages": (*kept, Turn(role="user", content=question), *trace),
        "answer": answer,
        "choices": tuple(choices),
        "accepted": (),
        "rejected": None,
    }
    return Item(row=item.row.model_copy(update=changes), description=item.description, done=item.done)
