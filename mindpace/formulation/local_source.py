"""Decodes on a model in this process. Thinker and speaker are two lanes of one cache, and share each pass."""

import math
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
from tokenizers.decoders import DecodeStream

from mindpace.core.conversation import Token
from mindpace.core.thoughts import CLOSE, OPEN
from mindpace.core.tools import Offer
from mindpace.formulation.cache import Lane, Lanes, Text
from mindpace.formulation.call_writer import CallWriter
from mindpace.formulation.chat import ChatFormat
from mindpace.formulation.decode import Decode
from mindpace.formulation.language_model import Logits
from mindpace.formulation.markup import CLOSE_CALL, OPEN_CALL, Lead

GUESS_TOKENS = 16  # Checking this many of an earlier thought costs as much as writing two.

Choose = Callable[[Sequence[Token], Logits], int]
"""The next token, given those so far and its logits."""


def likeliest(tokens: Sequence[Token], logits: Logits) -> int:
    return int(logits.argmax())


@dataclass
class LocalSource:
    chat: ChatFormat
    cache: Lanes
    prompt: Sequence[Token]
    room: int
    offer: Offer
    logits: Logits | None = None
    """Those after the prompt, [1, vocabulary], if the prefill gave them."""
    forethought: str = ""
    """A thought about the start of the same turn. It saves time as far as it still holds, and changes nothing."""
    choose: Choose = likeliest

    def start(self, lead: Lead | None, limit: int) -> Decode:
        led = lead.tokens(self.chat) if lead else []
        capacity = len(self.prompt) + self.room
        decode = LocalDecode(self.chat, [*self.prompt, *led], limit, capacity, self.offer, self.choose)
        if lead and lead.said:
            decode.go_on(to_answer=lead.finished)
        if lead is None:
            decode.guess = self.chat.encode(self.forethought)
            if self.offer.required:
                decode.open_call()
            elif self.logits is not None:
                decode.logits = self._without_doubtful_call(self.logits) if self.offer.tools else self.logits
        return decode

    def _without_doubtful_call(self, logits: Logits) -> Logits:
        """Words have many openings and a call has one, which may be the likeliest though words are likelier."""
        opening = self.chat.markup(OPEN_CALL)[0]
        weights = np.exp(logits - logits.max())
        if weights[0, opening] < weights.sum() / 2:
            logits = logits.copy()
            logits[0, opening] = -math.inf
        return logits

    def ready(self) -> bool:
        return True

    def advance(self, decodes: Mapping[Lane, Decode]) -> Generator[None, None, None]:
        own = cast(Mapping[Lane, LocalDecode], decodes)
        known = {lane: decode.logits for lane, decode in own.items() if decode.logits is not None}
        logits = known or (yield from self.cache.follow({lane: decode.next_pass() for lane, decode in own.items()}))
        for lane, rows in logits.items():
            own[lane].take(rows)


class LocalDecode(Decode):
    def __init__(
        self, chat: ChatFormat, tokens: list[Token], limit: int, capacity: int, offer: Offer, choose: Choose
    ) -> None:
        super().__init__()
        self.logits: Logits | None = None
        self.guess: list[int] = []
        self._chat = chat
        self._tokens = tokens
        self._start = len(tokens)
        self._limit = limit
        self._capacity = capacity
        self._offer = offer
        self._choose = choose
        self._decoder = DecodeStream(skip_special_tokens=True)
        # A tokenizer may count these among its control tokens, which the decoder leaves out.
        self._tags = {chat.tokenizer.token_to_id(tag): tag for tag in (OPEN, CLOSE, OPEN_CALL)}
        self._held = ""  # May be the start of a call.
        self._held_from = len(tokens)
        self._opening = ""
        self._closing = chat.markup(CLOSE[:-1])
        self._may_stop = True
        self._call: CallWriter | None = None

    def go_on(self, *, to_answer: bool) -> None:
        """Words came before. They came from an unfinished thought, so if it is finished now, more must follow."""
        self._decoder.step(self._chat.tokenizer, self._chat.encode(".")[-1])  # Some drop the space before a first word.
        self._may_stop = not to_answer

    def next_pass(self) -> Text:
        guess = self.guess[:GUESS_TOKENS] if self.thinking else []
        return Text([*self._tokens, *guess], range(len(self._tokens) - 1, len(self._tokens) + len(guess)))

    def take(self, logits: Logits) -> None:
        """Each row after the first counts only if the guess before it was right."""
        self.logits = None
        for row in logits:
            if self._call:
                return self._write_call(self._call, row)
            if not self._may_stop:
                row[list(self._chat.stops)], self._may_stop = -math.inf, True
            token, guessing = self._choose(self._tokens, row), self.thinking
            self._write(token)
            if guessing:
                self.foreseen_tokens += (foreseen := self.guess[:1] == [token])
                self.guess = self.guess[1:] if foreseen else []
            if self.done or not self.guess:
                return None
        return None

    def open_call(self) -> None:
        self._tokens[self._held_from :] = self._chat.markup(f"{OPEN_CALL}\n")
        self._held = ""
        self._call = CallWriter(self._chat, self._offer)

    def _write(self, token: int) -> None:
        stopped = token in self._chat.stops
        if stopped or self._spent():
            self.text += self._held
            return self.end(cut_short=not stopped)
        if not self._held:
            self._held_from = len(self._tokens)
        self._tokens.append(token)
        piece = self._tags.get(token) or self._decoder.step(self._chat.tokenizer, token) or ""
        self._opening += piece[: len(OPEN) + 1 - len(self._opening)]
        if self._offer.tools and not self.thinking:
            self._look_for_call(piece)
        else:
            self.feed(piece)
        return self._finish_tag()

    def _finish_tag(self) -> None:
        """A tag of several tokens is certain before its last ones, and each pass saved comes off the first packet."""
        if self._opening in (OPEN[:-1], OPEN) and not self.thought:
            self._tokens[self._start :] = self._chat.markup(f"{OPEN}\n")
            self.feed(f"{OPEN}\n"[len(self._opening) :])
            self._opening, self.thought_tokens = f"{OPEN}\n", len(self._tokens) - self._start
        elif self.thinking and self._tokens[-len(self._closing) :] == self._closing:
            self._tokens[-len(self._closing) :] = self._chat.markup(f"{CLOSE}\n")
            self.feed(CLOSE[-1])
            self.feed("\n")
            self.guess = []

    def _spent(self) -> bool:
        may_be_thought = self.thinking or (not self._call and OPEN.startswith(self._opening))
        return len(self._tokens) >= self._capacity or (self.reply_tokens >= self._limit and not may_be_thought)

    def _look_for_call(self, piece: str) -> None:
        before, bracket, rest = (self._held + piece).rpartition("<")
        self._held = bracket + rest if bracket and OPEN_CALL.startswith((bracket + rest)[: len(OPEN_CALL)]) else ""
        self.feed(before if self._held else before + bracket + rest)
        if self._held.startswith(OPEN_CALL if self.text.strip() else OPEN_CALL[:5]):
            self.open_call()

    def _write_call(self, call: CallWriter, logits: Logits) -> None:
        tokens = call.choose(logits)
        closing = self._chat.markup(f"\n{CLOSE_CALL}") if call.result else []
        self._tokens += [*tokens, *closing]
        self.reply_tokens += len(tokens) + len(closing)
        repeated = call.result in self.calls  # A small model may go in circles, and the action would happen twice.
        if call.result and not repeated:
            self.calls.append(call.result)
            self._call = None
        if repeated or self._spent():
            self.end(cut_short=not call.result)
