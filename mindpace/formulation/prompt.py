"""One call's prompt: the instructions, and as much of the conversation as is worth attending to."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, groupby, takewhile
from operator import itemgetter

from mindpace.core.conversation import Message, Token
from mindpace.errors import MindpaceError
from mindpace.formulation.chat import ChatFormat
from mindpace.formulation.markup import call_tokens

JOINT_TOKENS = 6  # What a chat template puts around one message, at most.
REPLY_TOKENS = 256  # Always left free.
STALE_TEXTS = 64  # Items may come and go without a reply, and so without a trim.


@dataclass(frozen=True)
class Prompt:
    tokens: list[Token]
    text_end: int
    """Where the last message's own tokens end, and the request for a reply begins."""
    messages: tuple[Message, ...]
    """Those that it holds."""


class Prompter:
    def __init__(self, chat: ChatFormat, capacity: int, history_tokens: int) -> None:
        self._chat = chat
        self._capacity = capacity
        self._history_tokens = history_tokens
        self._forgotten: set[str] = set()
        self._encoded: dict[str, list[int]] = {}

    def build(self, instructions: str, messages: Sequence[Message]) -> Prompt:
        """The prompt for a reply. Old messages are left out only if it would not fit otherwise."""
        if len(self._encoded) > len(messages) + STALE_TEXTS:
            self._drop_stale(instructions, messages)
        room = self._room(instructions)
        kept = self._remembered(messages)
        if self._size(kept) > room:
            kept = self._newest(kept, room // 2) or kept[-_last_exchange(kept) :]
        if self._size(kept) > room:
            raise MindpaceError(
                f"the instructions and the last message are too long for the model's {self._capacity} tokens"
            )
        return self._join([Message("", "system", instructions), *kept])

    def trim(self, instructions: str, messages: Sequence[Message]) -> None:
        """Between turns: once the history is over its budget, forget the older half.

        Forgetting means prefilling the rest again, so it is done seldom, and while nobody waits.
        """
        self._forgotten &= {message.id for message in messages}
        budget = min(self._history_tokens, self._room(instructions) - REPLY_TOKENS)
        kept = self._remembered(messages)
        if self._size(kept) > budget:
            # The last exchange stays whatever its size: the next turn is likely to be about it.
            newest = max(len(self._newest(kept, budget // 2)), _last_exchange(kept), 2)
            self._forgotten |= {message.id for message in kept[:-newest] if message.role != "system"}
        self._drop_stale(instructions, messages)

    def _drop_stale(self, instructions: str, messages: Sequence[Message]) -> None:
        texts = {instructions, *(message.text for message in self._remembered(messages))}
        self._encoded = {text: tokens for text, tokens in self._encoded.items() if text in texts}

    def _remembered(self, messages: Sequence[Message]) -> list[Message]:
        return [message for message in messages if message.id not in self._forgotten]

    def _newest(self, messages: list[Message], budget: int) -> list[Message]:
        """The longest ending that fits the budget and starts with the caller."""
        start = len(messages)
        for index in reversed(range(len(messages))):
            budget -= self._size(messages[index : index + 1])
            if budget < 0:
                break
            if messages[index].role == "user":
                start = index
        return messages[start:]

    def _join(self, messages: list[Message]) -> Prompt:
        # Many templates insist that roles alternate, and a turn split by a pause reads better whole.
        leading = len(list(takewhile(lambda message: message.role == "system", messages)))
        roles = ((self._chat.role(each.role, leading=at < leading), each) for at, each in enumerate(messages))
        turns = [(role, self._content([each for _, each in run])) for role, run in groupby(roles, itemgetter(0))]
        *joints, ending = self._chat.joints([role for role, _ in turns])
        tokens = [token for joint, (_, text) in zip(joints, turns, strict=True) for token in (*joint, *text)]
        return Prompt(tokens + ending, len(tokens), tuple(messages[1:]))

    def _content(self, run: Sequence[Message]) -> list[Token]:
        """Sound comes before words, since its frames never change and a running transcript does."""
        text = (" " if run[0].role == "user" else "\n").join(message.text for message in run).strip()
        calls = [call_tokens(self._chat, each.call) for each in run if each.call and each.role == "assistant"]
        return [*chain(*(message.frames for message in run)), *self._encode(text), *chain(*calls)]

    def _room(self, instructions: str) -> int:
        return self._capacity - REPLY_TOKENS - len(self._encode(instructions)) - 2 * JOINT_TOKENS

    def _size(self, messages: Sequence[Message]) -> int:
        return sum(len(self._content([message])) + JOINT_TOKENS for message in messages)

    def _encode(self, text: str) -> list[int]:
        if text not in self._encoded:
            self._encoded[text] = self._chat.encode(text)
        return self._encoded[text]


def _last_exchange(messages: Sequence[Message]) -> int:
    """How many messages there are from the caller's last one on. A tool's result makes no sense without its call."""
    return next((count for count, message in enumerate(reversed(messages), 1) if message.role == "user"), 1)
