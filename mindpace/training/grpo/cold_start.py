"""Gives the policy its choices: thoughts of several lengths, and style tags. What it never tries cannot be rewarded."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from random import Random

from pydantic import Field

from mindpace.core.styles import STYLES
from mindpace.core.thoughts import OPEN
from mindpace.formulation.chat import ChatFormat
from mindpace.formulation.network import Network
from mindpace.formulation.prompt import Prompt
from mindpace.training.dialogues import replies
from mindpace.training.pace import mix, segments
from mindpace.training.packing import Lesson
from mindpace.training.rows import Row, Turn
from mindpace.training.run import AnyRun
from mindpace.training.tuning import COLD_START, TuningSettings, tune

TAGS = [f"[{name}]" for name in STYLES if name != "neutral"]
TAGGED = (
    0.15  # The share of replies. With more, a tag would be the likeliest opening before any reward had asked for it.
)
# The weights of each form's first token. The worded thought, which `pace` taught, is the longest and stays the habit.
WORDED, BARE, UNTHOUGHT = 2.5, 1.0, 2.0
# The shares of thinking turns that also teach the answer without a thought, and `pace`'s segments.
ALSO_UNTHOUGHT, ALSO_SEGMENTS = 0.1, 0.35

_SUM = re.compile(r"\d+(?:\.\d+)?(?: [-+*/] \d+(?:\.\d+)?)+ = \d+(?:\.\d+)?")


class ColdStart(TuningSettings):
    problems: int = Field(ge=0)
    toolsets: int = Field(ge=0)
    conversations: int = Field(ge=0)


def teach(run: AnyRun, network: Network, own: Sequence[Row], settings: ColdStart) -> None:
    random, counts = Random(run.seed), (settings.problems, settings.toolsets, settings.conversations)
    rows = [*mix.build(*counts, random, held_out=False), *own]
    held_out = mix.sample(*counts, random)
    network.description = network.description.model_copy(update={"paced": True})
    each = partial(lessons, network.chat, network.capacity, random=random)
    tune(run, network, random.sample(rows, len(rows)), held_out, each, settings, COLD_START)


def lessons(chat: ChatFormat, capacity: int, row: Row, random: Random) -> list[Lesson]:
    return [each for prompt, turn in replies(chat, capacity, row) for each in _forms(chat, prompt, turn, random)]


def bare(thought: str) -> str:
    """Only the sums, without spaces. Empty unless every step has one."""
    sums = [_SUM.search(step) for step in thought.strip().splitlines()]
    return "\n".join(each[0].replace(" ", "") for each in sums if each) if all(sums) else ""


def _forms(chat: ChatFormat, prompt: Prompt, turn: Turn, random: Random) -> list[Lesson]:
    said = turn.content.strip()
    if said and random.random() < TAGGED:
        turn = turn.model_copy(update={"content": f"{random.choice(TAGS)} {said}"})
    if not (said and turn.thought):
        return segments.lessons_of(chat, prompt, turn, random)

    def form(weight: float, at: int, **changes: object) -> list[Lesson]:
        whole, *parts = segments.lessons_of(chat, prompt, turn.model_copy(update=changes), random)
        return [replace(whole, weights=[*whole.weights[:at], weight, *whole.weights[at + 1 :]]), *parts]

    first = len(chat.markup(f"{OPEN}\n"))
    shorter = bare(turn.thought) or turn.thought.strip().splitlines()[-1]
    # The reply is as long as a thought and the same after both, so only one of them goes on to it.
    (weight, thought), (other_weight, other) = random.sample([(WORDED, turn.thought), (BARE, shorter)], 2)
    taught = form(weight, first, thought=thought)[: None if random.random() < ALSO_SEGMENTS else 1]
    taught += form(other_weight, first, thought=other, content="", call=None)
    if random.random() < ALSO_UNTHOUGHT:
        taught += form(UNTHOUGHT, 0, thought=None, content=segments.sentences(said)[-1])
    return taught
