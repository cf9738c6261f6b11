"""Think-incomplete SFT: each part of a reply is learnt from as little of the thought as it needs."""

import re
from collections.abc import Sequence
from random import Random

from mindpace.core.numbers import numbers
from mindpace.core.speakable import WordStream
from mindpace.core.thinking import known_numbers
from mindpace.formulation.chat import ChatFormat
from mindpace.formulation.markup import Lead
from mindpace.formulation.prompt import Prompt
from mindpace.training.dialogues import replies, reply_tokens
from mindpace.training.packing import Lesson
from mindpace.training.rows import Row, Turn

# The shares of thinking turns that also teach these.
DIRECT = 0.5  # The last sentence alone, after an empty thought.
LATE = 0.25  # A later segment, for a thought that outlasts the opening.
FROM_ONE_STEP = 0.25  # The opening after one step, as `think-first` asks, instead of none.

# Wording cannot be predicted, and its noise would drown what is right or wrong: to think or not, a call, a sum.
DECISION, SUM = 4.0, 2.5


def lessons(chat: ChatFormat, capacity: int, row: Row, random: Random) -> list[Lesson]:
    return [each for prompt, turn in replies(chat, capacity, row) for each in lessons_of(chat, prompt, turn, random)]


def lessons_of(chat: ChatFormat, prompt: Prompt, turn: Turn, random: Random) -> list[Lesson]:
    parts = segments(turn, texts_of(prompt), random)
    return [whole_lesson(chat, prompt, turn), *(segment_lesson(chat, prompt, *part) for part in parts)]


def whole_lesson(chat: ChatFormat, prompt: Prompt, turn: Turn) -> Lesson:
    tokens = reply_tokens(chat, turn)
    return Lesson(prompt.tokens, tokens, _weights(chat, turn, tokens))


def segment_lesson(chat: ChatFormat, prompt: Prompt, lead: Lead, segment: str) -> Lesson:
    return Lesson([*prompt.tokens, *lead.tokens(chat)], [*chat.encode(segment), chat.end_of_reply])


def texts_of(prompt: Prompt) -> list[str]:
    return [message.text for message in prompt.messages]


def _weights(chat: ChatFormat, turn: Turn, tokens: list[int]) -> list[float]:
    if turn.call:
        return [DECISION] * len(tokens)
    texts = (chat.tokenizer.decode([token]) for token in tokens[1:])
    return [DECISION, *(SUM if turn.thought and re.fullmatch(r" ?[-+*/\d]", text) else 1 for text in texts)]


def segments(turn: Turn, before: Sequence[str], random: Random) -> list[tuple[Lead, str]]:
    """What the speaker says next from each lead. Nothing means that it waits for more of the thought."""
    if not turn.thought or not turn.content.strip() or turn.call:
        return []
    steps = turn.thought.strip().splitlines()
    *early, answer = sentences(turn.content)
    rest = " ".join([*early[1:], answer])
    early = [*early[:1], *turn.meanwhile] if turn.meanwhile else early

    def step(count: int, said: int) -> tuple[Lead, str]:
        """After so many steps and sentences. A sentence waits until the thought has reached its numbers."""
        lead = Lead("\n".join(steps[:count]), False, " ".join(early[:said]))
        ready = said < len(early) and known_numbers(before, lead.thought).issuperset(numbers(early[said]))
        return lead, f"{' ' if said else ''}{early[said]}" if ready else ""

    found = [step(int(len(steps) > 1 and random.random() < FROM_ONE_STEP), 0)]
    if early and len(steps) > 1 and random.random() < LATE:
        found.append(step(random.randrange(1, len(steps)), random.choice([*range(1, len(early))] * 3 + [len(early)])))
        if turn.meanwhile:
            found.append((Lead(turn.thought, True, " ".join(early)), f" {rest}"))
    if random.random() < DIRECT:
        found.append((Lead("", True), answer))
    return found


def sentences(text: str) -> list[str]:
    stream, found = WordStream(), [""]
    for word in [*stream.feed(text), *stream.close()]:
        found[-1] += word.written
        found += [""] * word.ends_sentence
    return [sentence.strip() for sentence in found if sentence.strip()]
