"""One call's use of the language model, on the engine's thread: its prompt, its cache and its thinking ahead."""

import contextlib
from collections.abc import Callable, Generator
from dataclasses import dataclass, replace

from mindpace.core.conversation import Message
from mindpace.core.tools import Offer
from mindpace.errors import MindpaceError
from mindpace.formulation import ending
from mindpace.formulation.cache import Cache, Lanes, Text
from mindpace.formulation.decode import Source
from mindpace.formulation.forethought import Forethought, whole_clauses
from mindpace.formulation.language_model import Logits
from mindpace.formulation.local_source import Choose, LocalSource, likeliest
from mindpace.formulation.prompt import Prompt, Prompter
from mindpace.formulation.question import Question
from mindpace.formulation.writer import Writer
from mindpace.runtime.brains import Brains
from mindpace.runtime.config import Config


@dataclass(frozen=True)
class Reading:
    """A question that the local model has read to its end."""

    question: Question
    prompt: Prompt
    logits: Logits
    ending: ending.Ending


class Mind:
    def __init__(
        self,
        brains: Brains,
        config: Config,
        wake: Callable[[], None] = lambda: None,
        cache: Lanes | None = None,
        choose: Choose = likeliest,
    ) -> None:
        """`wake` is called, from another thread, when a remote model has sent something.

        Training brings a `cache` that many replies share, and draws each token by lot.
        """
        self._choose = choose
        self._model = brains.language_model
        self._server = brains.server
        self._wake = wake
        self._thought_tokens = config.thought_tokens
        self._cache = cache or Cache(self._model)
        self._prompter = Prompter(self._model.chat, self._model.capacity, config.history_tokens)
        self._forethought = Forethought(config.thought_tokens)
        self.token_seconds = brains.token_seconds
        self.speculates = self._server is None or config.llm_speculate

    def prepare(self, question: Question, turn: Message, *, trim: bool) -> Generator[None, None, None]:
        """Read up to the caller's next turn, of which `turn` is the start, and begin to think about it."""
        if trim:
            self._prompter.trim(question.system, question.messages)
            self._forethought.forget()
            self._cache.drop("thinker")
        with contextlib.suppress(MindpaceError):  # The reply will meet the same fault, and report it.
            prompt = self._prompter.build(question.system, [*question.messages, turn])
            yield from self._cache.follow({"speaker": Text(prompt.tokens[: prompt.text_end])})
            if question.think != "off" and self._server is None and (clauses := whole_clauses(turn.text)):
                yield
                prompt = self._prompter.build(question.system, [*question.messages, replace(turn, text=clauses)])
                yield from self._forethought.steps(self._local(prompt, Offer()))

    def read(self, question: Question) -> Generator[None, None, Reading]:
        prompt = self._prompter.build(question.system, question.messages)
        wanted = [*ending.positions(self._model.chat, prompt), len(prompt.tokens) - 1]
        logits = (yield from self._cache.follow({"speaker": Text(prompt.tokens, wanted)}))["speaker"]
        return Reading(question, prompt, logits[-1:], ending.read(self._model.chat, logits[:-1]))

    def source(self, reading: Reading) -> Source:
        if self._server:
            return self._server.source(replace(reading.question, messages=reading.prompt.messages), self._wake)
        local = self._local(reading.prompt, reading.question.offer)
        return replace(local, logits=reading.logits, forethought=self._forethought.thought)

    def writer(self, reading: Reading, source: Source | None = None) -> Writer:
        return Writer(source or self.source(reading), reading.question, self._thought_tokens)

    def close(self) -> None:
        self._cache.close()

    def _local(self, prompt: Prompt, offer: Offer) -> LocalSource:
        room = self._model.capacity - len(prompt.tokens)
        return LocalSource(self._model.chat, self._cache, prompt.tokens, room, offer, choose=self._choose)
