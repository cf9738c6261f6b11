"""Writes a reply, one token at a time."""

from collections.abc import Generator

from tokenizers.decoders import DecodeStream

from mindpace.core.thoughts import ThoughtFilter
from mindpace.formulation.language_model import Cache, LanguageModel, Logits, follow


class Writer:
    """Greedy, so that a reply prepared in advance is the one that would have been written afterwards."""

    def __init__(
        self, model: LanguageModel, cache: Cache, prompt: list[int], logits: Logits, limit: int | None
    ) -> None:
        self._chat = model.chat
        self._cache = cache
        self._tokens = list(prompt)
        self._logits: Logits | None = logits
        self._limit = min(limit or model.capacity, model.capacity - len(prompt))
        self._decoder = DecodeStream(skip_special_tokens=True)
        self._thoughts = ThoughtFilter()
        self.text = ""
        self.count = 0
        self.done = False
        self.cut_short = False

    def write(self) -> Generator[None, None, str]:
        """One more token's text. It is empty inside a thought, or inside a character."""
        if self._logits is None:
            self._logits = yield from follow(self._cache, self._tokens, [len(self._tokens) - 1])
        token, self._logits = int(self._logits.argmax()), None
        stopped = token in self._chat.stops
        self.cut_short = not stopped and self.count == self._limit
        self.done = stopped or self.cut_short
        if self.done:
            piece = self._thoughts.close()
        else:
            self._tokens.append(token)
            self.count += 1
            piece = self._thoughts.feed(self._decoder.step(self._chat.tokenizer, token) or "")
        piece = piece if self.text else piece.lstrip()
        self.text += piece
        return piece
