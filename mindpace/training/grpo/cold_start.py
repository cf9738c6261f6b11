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
from mindpace.formulation.markup import Lead
from mindpace.formulation.network import Network
from mindpace.formulation.prompt import Prompt
from mindpace.training.dialogues import replies
from mindpace.training.pace import mix, segments
from mindpace.training.packing import Lesson
from mindpace.training.rows import Row, Turn
from mindpace.training.run import AnyRun
from mindpace.training.tuning import COLD_START, TuningSettings, tune

TAGS = [f"[{name}]" for name in STYLES if name != "neutral"]
TAGGED = 0.15  # The share of replies. With more, a tag would be the likeliest opening before it had earned that.
# The weights of each form's first token. The worded thought, which `pace` taught, is the longest and stays the habit.
WORDED, BARE, UNTHOUGHT = 4.0, 1.0, 2.0
# The shares of thinking turns that also teach the whole worded thought, no thought, and speaking while thinking.
ALSO_WORDED, ALSO_UNTHOUGHT, ALSO_SEGMENTS = 0.5, 0.1, 0.15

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
    tag = f"{random.choice(TAGS)} " if random.random() < TAGGED else ""
    said = turn.content.strip()
    if not (said and turn.thought and turn.thought.strip()) or turn.call:
        return segments.lessons_of(chat, prompt, turn.model_copy(update={"content": said and tag + said}), random)
    # Only a reply with `meanwhile` is known to start with a sentence that merely fills the wait for its thought.
    first, *rest = segments.sentences(said)
    opening, answer = (first, " ".join(rest)) if turn.meanwhile and rest else ("", said)

    def form(thought: str | None, weight: float) -> Lesson:
        """After a whole thought, an opening sentence would only put the answer off."""
        changes = {"thought": thought, "content": tag + answer}
        whole = segments.whole_lesson(chat, prompt, turn.model_copy(update=changes))
        at = len(chat.markup(f"{OPEN}\n")) if thought else 0
        return replace(whole, weights=[*whole.weights[:at], weight, *whole.weights[at + 1 :]])

    shorter = bare(turn.thought) or turn.thought.strip().splitlines()[-1]
    worded = form(turn.thought, WORDED)
    if random.random() >= ALSO_WORDED:  # The model knows how it goes on, and must only go on choosing it.
        worded = replace(worded, learnt=worded.learnt[: len(chat.markup(f"{OPEN}\n")) + 1])
    taught = [worded, form(shorter, BARE)]
    if random.random() < ALSO_UNTHOUGHT:
        taught.append(form(None, UNTHOUGHT))
    if opening and random.random() < ALSO_SEGMENTS:
        thought = random.choice([turn.thought, shorter])
        parts = segments.segments(turn.model_copy(update={"thought": thought}), segments.texts_of(prompt), random)
        parts.append((Lead(thought, True, opening), f" {answer}"))
        taught += [segments.segment_lesson(chat, prompt, *part) for part in parts]
    return taught
