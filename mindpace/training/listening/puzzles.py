"""Questions that need two or three heard facts combined. A puzzle knows its facts, and so can write its own trace."""

from collections.abc import Iterator, Sequence
from itertools import combinations, product
from random import Random
from typing import Literal, Self, get_args

from mindpace.training.listening.tasks import TASKS, texts
from mindpace.training.rows import Split, Strict

Kind = Literal["count", "odd", "who", "change"]
KINDS: tuple[Kind, ...] = get_args(Kind)
Facts = dict[str, str]
"""The answers of some listening tasks. `train align` teaches the ears to pass on these, and nothing finer."""

COUNTS = ("none", "one", "two", "three")
NAMES = ("Ann", "Ben", "Eve", "Tom")
WORDS = {"speakers": "timbre", "one": "one speaker", "two": "two speakers"}


class Puzzle(Strict):
    kind: Kind
    heard: tuple[Facts, ...]
    """Of each recording. Only `change` has two."""
    said: tuple[Facts, ...] = ()
    """What the question claims: of the recording, or in `who`, of each name."""

    @classmethod
    def posed(cls, kind: Kind, facts: Facts, place: int, random: Random) -> Self:
        """The one whose answer has that place among its choices, counted round. The words are fitted to the answer."""
        traits = list(facts)
        if kind == "who":
            pair = random.choice(list(combinations(traits, 2)))
            people = [dict(zip(pair, values, strict=True)) for values in product(*(TASKS[each] for each in pair))]
            people.remove(speaker := {trait: facts[trait] for trait in pair})
            random.shuffle(people)
            people.insert(place % len(NAMES), speaker)
            return cls(kind=kind, heard=(facts,), said=tuple(people))
        if kind == "count":
            untrue = random.sample(traits, len(traits) - place % len(COUNTS))
            return cls(kind=kind, heard=(facts,), said=(flipped(facts, untrue),))
        other = flipped(facts, [traits[place % len(traits)]])
        return cls(kind=kind, heard=(facts,), said=(other,)) if kind == "odd" else cls(kind=kind, heard=(facts, other))

    @property
    def traits(self) -> tuple[str, ...]:
        """Those that the answer depends on."""
        return tuple((self.said or self.heard)[0])

    @property
    def choices(self) -> tuple[str, ...]:
        return {"count": COUNTS, "who": NAMES}.get(self.kind, self.traits)

    @property
    def answer(self) -> str | None:
        """None if the facts fit no choice, as misheard ones may not."""
        if self.kind == "who":
            return NAMES[self.said.index({trait: self.heard[0][trait] for trait in self.traits})]
        one, other = *self.heard, *self.said
        unlike = [trait for trait in self.traits if one[trait] != other[trait]]
        if self.kind == "count":
            return COUNTS[len(self.traits) - len(unlike)]
        return unlike[0] if len(unlike) == 1 else None

    def question(self, split: Split, random: Random) -> str:
        claims = [listed([word(value) for value in facts.values()], "and") for facts in self.said]
        if self.kind == "who":
            claims = [f"If {claim}, it is {name}." for claim, name in zip(claims, NAMES, strict=True)]
        wording = random.choice(texts(self.kind, split))
        return wording.format(said=" ".join(claims), choices=listed(self.choices, "or"))

    @property
    def thought(self) -> str:
        return "\n".join([*map(self.step, self.traits), self.conclusion])

    def step(self, trait: str) -> str:
        """What is heard comes first, so that a trace must take it from the sound."""
        start = f"For {word(trait)} I hear {word(self.heard[0][trait])}"
        if self.kind == "who":
            return f"{start}."
        one, other = (facts[trait] for facts in (*self.heard, *self.said))
        if self.kind == "change":
            return f"{start}, then {word(other)}: {'same' if one == other else 'changed'}."
        return f"{start}, you said {word(other)}: {'right' if one == other else 'wrong'}."

    @property
    def conclusion(self) -> str:
        if self.kind == "who":
            return f"If {listed([word(self.heard[0][trait]) for trait in self.traits], 'and')}, it is {self.answer}."
        return f"That makes {self.answer}." if self.kind == "count" else f"That leaves the {self.answer}."

    @property
    def reply(self) -> str:
        return f"The answer is {self.answer}."

    def misheard(self, random: Random) -> Self:
        """With as few facts of the last recording turned round as lead, by sound logic, to another answer."""

        def mistakes(count: int) -> Iterator[Self]:
            for traits in combinations(self.traits, count):
                wrong = self.model_copy(update={"heard": (*self.heard[:-1], flipped(self.heard[-1], traits))})
                if wrong.answer not in (None, self.answer):
                    yield wrong

        return random.choice([*mistakes(1)] or [*mistakes(2)])


def flipped(facts: Facts, traits: Sequence[str]) -> Facts:
    return facts | {trait: next(value for value in TASKS[trait] if value != facts[trait]) for trait in traits}


def word(value: str) -> str:
    return WORDS.get(value, value)


def listed(words: Sequence[str], joint: str) -> str:
    return f"{', '.join(words[:-1])} {joint} {words[-1]}"
