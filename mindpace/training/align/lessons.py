"""What the language model is shown of one clip: the questions about it, and an ordinary request in its voice."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

from mindpace.core.conversation import SILENCE, Frame, Message, Token
from mindpace.formulation.network import Network
from mindpace.training.align.clips import Clip, unanswered
from mindpace.training.dialogues import prompt_for, reply_tokens
from mindpace.training.packing import Lesson
from mindpace.training.rows import Row, Turn

# Of an ordinary request, these predictions are compared: those by which its end is judged, and its reply's first.
LAST_WORDS, FIRST_OF_REPLY = 4, 12


@dataclass(frozen=True)
class Ordinary:
    """A request and the start of its reply, with frames and without."""

    heard: Sequence[Token]
    read: Sequence[Token]
    compared: int
    """How many tokens at the end."""


@dataclass(frozen=True)
class Taught:
    answers: list[Lesson]
    ordinary: Ordinary | None


def teach(network: Network, clip: Clip, request: Row | None, *, words: bool) -> Taught:
    """The request borrows the clip's frames, which spares speaking it, and may lend the questions its instructions."""
    ears = network.ears
    assert ears
    frames_of = cache(lambda path, words: clip.sounds[path].frames(ears, words=words))

    def heard(turn: Turn) -> Message:
        if turn.audio is None:
            return turn.as_message()
        text = turn.content.strip() if words else ""
        return replace(
            turn.as_message(frames_of(turn.audio, bool(text))),
            text=text or (SILENCE if words else ears.served().stand_in),
        )

    answers = []
    for row in clip.rows:
        last = unanswered(row)
        earlier = [turn.as_message() for turn in row.dialogue[: -len(last) - 1]]
        earlier = [replace(each, text=each.text or SILENCE) if each.role == "user" else each for each in earlier]
        # The instructions of a conversation row ask for a manner of speaking that these replies lack.
        lent = request and request.task != "conversation" and row.instructions is None and not row.tools
        setting = request if request and lent else row
        prompt = prompt_for(network.chat, network.capacity, setting, [*earlier, *map(heard, last)])
        answers.append(Lesson(prompt.tokens, reply_tokens(network.chat, row.messages[-1])))
    ordinary = _ordinary(network, request, frames_of(next(iter(clip.sounds)), True)) if request else None
    return Taught(answers, ordinary)


def _ordinary(network: Network, row: Row, frames: tuple[Frame, ...]) -> Ordinary:
    turns = row.dialogue
    at = random.choice([index for index, turn in enumerate(turns[:-1]) if turn.role == "user"])
    earlier = [turn.as_message() for turn in turns[:at]]
    heard, read = (
        prompt_for(network.chat, network.capacity, row, [*earlier, turns[at].as_message(sound)])
        for sound in (frames, ())
    )
    reply = reply_tokens(network.chat, turns[at + 1])[:-1][:FIRST_OF_REPLY]
    compared = min(LAST_WORDS, len(network.chat.encode(turns[at].content))) + len(read.tokens) - read.text_end
    return Ordinary([*heard.tokens, *reply], [*read.tokens, *reply], compared + len(reply))
