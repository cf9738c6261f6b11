"""A language model as a judge, in this process or behind an OpenAI-compatible server."""

import json
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from pydantic import SecretStr

from mindpace.audio import Samples
from mindpace.audio.files import wav_bytes
from mindpace.clients.terminal import printable
from mindpace.core.clock import RATE
from mindpace.core.conversation import Message, Token
from mindpace.core.steps import finish
from mindpace.errors import MindpaceError
from mindpace.formulation import backends
from mindpace.formulation.cache import Cache
from mindpace.formulation.chat import ChatFormat
from mindpace.formulation.checkpoint import find
from mindpace.formulation.choices import Precision
from mindpace.formulation.decode import Source
from mindpace.formulation.language_model import LanguageModel
from mindpace.formulation.local_source import LocalSource
from mindpace.formulation.prompt import Prompter
from mindpace.formulation.question import Question
from mindpace.formulation.remote import RemoteServer
from mindpace.runtime.config import Config
from mindpace.runtime.engine import RECHECK_SECONDS
from mindpace.training.retrying import Dropped, patiently
from mindpace.training.rewards.prompting import Prompts
from mindpace.training.rewards.verdicts import after_label, unused_label
from mindpace.training.settings import Location, Section, Url

T = TypeVar("T")

VERDICT_TOKENS, REASONS_TOKENS, THOUGHT_TOKENS = 16, 1024, 4096
PATIENCE_SECONDS = 120  # Nobody is on the line, and a server may be busy with other judgements.


class Judge:
    """For one thread at a time. Decoding is greedy. A server's failure raises `MindpaceError`."""

    def __init__(
        self,
        model: LanguageModel | RemoteServer,
        prompts: Prompts | None = None,
        *,
        think: bool = False,
        patient: bool = False,
    ) -> None:
        """Without `think`, a local model's reply is begun with the verdict's label, which small ones would forget.

        A `patient` one tries a failed request again, and takes a refused one for a verdict that cannot be read.
        """
        self._patient = patient
        self.asked = self.unparsable = 0
        self.last_written = ""
        self._model = model
        self._cache = None if isinstance(model, RemoteServer) else Cache(model)
        self._prompts = prompts or Prompts()
        self._think = think
        self._woken = threading.Event()

    def ask(
        self,
        prompt: str,
        read: Callable[[str], T | None],
        history: Sequence[Message],
        clips: Sequence[Samples] = (),
        **texts: str | None,
    ) -> T | None:
        """What `read` makes of the verdict. If that is None, it is counted in `unparsable`.

        The prompt gets every text as a quoted string on one line. A server that takes audio gets the clips, in order.
        """
        question, label = posed(self._prompts, prompt, history, clips, **texts)
        write = partial(self._write, replace(question, think="full" if self._think else "off"), label)
        try:
            self.last_written = patiently(write) if self._patient else write()
            verdict = read(after_label(label, self.last_written))
        except Dropped as refusal:
            self.last_written, verdict = refusal.written, None
        self.asked += 1
        self.unparsable += verdict is None
        return verdict

    def close(self) -> None:
        """A server stays open: it belongs to whoever made it."""
        if self._cache:
            self._cache.close()

    def _write(self, question: Question, label: str) -> str:
        opening = f"{label}:" if self._cache and not self._think else ""
        source = self._source(question, opening)
        with closing(source.start(None, VERDICT_TOKENS if opening else REASONS_TOKENS)) as decode:
            while not decode.done and decode.thought_tokens < THOUGHT_TOKENS:
                if not source.ready():
                    self._woken.wait(RECHECK_SECONDS)
                    self._woken.clear()
                finish(source.advance({"speaker": decode}))
        # The mark keeps a "10" that was cut short from being read as 1.
        return opening + decode.text + ("" if decode.done and not decode.cut_short else "…")

    def _source(self, question: Question, opening: str) -> Source:
        model = self._model
        if isinstance(model, RemoteServer):
            return model.source(question, self._woken.set)
        assert self._cache
        tokens = verdict_prompt(model.chat, model.capacity, question, opening)
        return LocalSource(model.chat, self._cache, tokens, model.capacity - len(tokens), question.offer)


def posed(
    prompts: Prompts, prompt: str, history: Sequence[Message], clips: Sequence[Samples] = (), **texts: str | None
) -> tuple[Question, str]:
    """The question for a judge, and the label that its verdict must follow."""
    turns = [(message.role, _quoted(_said(message))) for message in history]
    fields = {name: None if text is None else _quoted(text) for name, text in texts.items()}
    label = unused_label([*(said for _, said in turns), *filter(None, fields.values())])
    messages = (
        *(Message("", "user", "", audio=wav_bytes(clip, RATE)) for clip in clips),
        Message("", "user", prompts.render(prompt, label=label, history=turns, **fields)),
    )
    return Question(prompts.render("system"), messages), label


def verdict_prompt(chat: ChatFormat, capacity: int, question: Question, opening: str) -> list[Token]:
    prompt = Prompter(chat, capacity, capacity).build(question.system, question.messages[-1:])
    return [*prompt.tokens, *chat.encode(opening)]


@contextmanager
def open_judge(config: Config, prompts: Path | str | None = None, *, patient: bool = False) -> Iterator[Judge]:
    """The server at `config.llm_url` if there is one, else `config.model`. `prompts` is a folder of your own."""
    own, think = Prompts(prompts), config.think not in (None, "off")
    if config.llm_url:
        key = config.llm_key.get_secret_value() if config.llm_key else None
        patience = max(config.stall_seconds, PATIENCE_SECONDS)
        with closing(RemoteServer(config.llm_url, config.llm_model, key, patience, config.llm_audio)) as server:
            yield Judge(server, own, think=think, patient=patient)
    else:
        model = backends.load(find(config.model), config.threads, config.precision, config.device)
        with closing(Judge(model, own, think=think)) as judge:
            yield judge


class JudgeChoice(Section):
    """A recipe's judge. A server's key comes from MINDPACE_LLM_KEY."""

    model: Location = ""
    """A local model, or with `url` the name that the server knows."""
    url: Url = ""
    precision: Precision | None = None
    think: bool = False
    hears: bool = False
    """Whether the server gets the recordings."""
    prompts: Location = ""

    @property
    def named(self) -> bool:
        return bool(self.model or self.url)

    def open(self, device: str) -> AbstractContextManager[Judge]:
        if not self.named:
            raise MindpaceError("this reward needs a judge: set its judge.model or judge.url")
        key = os.environ.get("MINDPACE_LLM_KEY")
        # Not validated, so that the rest of the environment, which is meant for a server, stays out.
        config = Config.model_construct(
            model=self.model,
            llm_url=self.url or None,
            llm_model=self.model or None,
            llm_key=SecretStr(key) if key else None,
            llm_audio="input_audio" if self.hears else "words",
            precision=self.precision,
            device=device,
            think="full" if self.think else "off",
        )
        return open_judge(config, self.prompts or None, patient=True)


def _said(message: Message) -> str:
    call = message.call if message.role == "assistant" else None
    return f"{message.text} (calls {call.name} with {call.arguments})" if call else message.text


def _quoted(text: str) -> str:
    return json.dumps(printable(text), ensure_ascii=False)
