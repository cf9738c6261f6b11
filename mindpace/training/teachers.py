"""Language models that write training data, in this process or behind an OpenAI-compatible server."""

import base64
import hashlib
import json
import os
import sqlite3
import threading
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar, cast
from weakref import WeakValueDictionary

import torch
from pydantic import Field

from mindpace.audio import Samples
from mindpace.audio.files import wav_bytes
from mindpace.core.clock import RATE
from mindpace.core.conversation import Message
from mindpace.core.steps import finish
from mindpace.errors import MindpaceError
from mindpace.formulation import backends, remote_request
from mindpace.formulation.cache import Cache
from mindpace.formulation.checkpoint import find
from mindpace.formulation.choices import Precision
from mindpace.formulation.ears import Ears, load_ears
from mindpace.formulation.local_source import LocalSource
from mindpace.formulation.question import Question
from mindpace.formulation.remote import RemoteServer
from mindpace.formulation.remote_source import RemoteDecode
from mindpace.formulation.remote_stream import Stream
from mindpace.runtime.engine import RECHECK_SECONDS
from mindpace.training.retrying import REFUSED, Dropped, patiently
from mindpace.training.rewards.judge import PATIENCE_SECONDS, verdict_prompt
from mindpace.training.settings import Location, Section, Url

T = TypeVar("T")


class Memo:
    """Results that are dear, in an SQLite file. Each is on disk before it is used. For any number of threads."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._busy: WeakValueDictionary[str, threading.Semaphore] = WeakValueDictionary()
        self._store = sqlite3.connect(path, check_same_thread=False, isolation_level=None)
        self._run("CREATE TABLE IF NOT EXISTS results_1 (key TEXT PRIMARY KEY, json TEXT)")

    def recall(self, key: object, compute: Callable[[], T]) -> T:
        """The key's `repr` must say all that the result depends on, and the result must be fit for JSON."""
        digest = hashlib.sha256(repr(key).encode()).hexdigest()
        with self._lock:
            turn = self._busy.setdefault(digest, threading.Semaphore())
        with turn:  # A thread that wants what another is computing waits for it.
            if not (found := self._run("SELECT json FROM results_1 WHERE key = ?", digest)):
                found = (json.dumps(compute()),)
                self._run("INSERT INTO results_1 VALUES (?, ?)", digest, *found)
        return cast(T, json.loads(found[0]))

    def close(self) -> None:
        self._store.close()

    def _run(self, statement: str, *values: str) -> tuple[str] | None:
        try:
            with self._lock:
                return cast(tuple[str] | None, self._store.execute(statement, values).fetchone())
        except sqlite3.Error as error:
            raise MindpaceError(f"cannot use {self._path}: {error}") from error


class TeacherChoice(Section):
    model: Location = ""
    """A local model, or with `url` the name that the server knows."""
    url: Url = ""
    key_variable: str = "MINDPACE_LLM_KEY"
    """The environment variable that holds the server's key."""
    precision: Precision | None = None
    think: bool = False
    max_tokens: int = Field(1024, ge=1)
    """Outside its own thought."""

    @property
    def named(self) -> bool:
        return bool(self.model or self.url)


@dataclass(frozen=True)
class Request:
    system: str
    prompt: str
    opening: str = ""
    """A local model that does not think has its reply begun with this, since small ones forget the form."""
    audio: Samples | None = None
    image: bytes | None = None
    """A PNG file. Only a server takes one."""


class Teacher:
    """Decoding is greedy. A server gets the requests of many threads at once, and a local model one at a time."""

    def __init__(self, choice: TeacherChoice, memo: Memo, device: str = "cpu") -> None:
        """Nothing is loaded or called until a reply is missing from `memo`."""
        self._choice = choice
        self._memo = memo
        self._device = device
        self._lock = threading.Lock()
        self._opened: _Server | _Local | None = None

    def ask(self, request: Request) -> str:
        """The reply, without its thought."""
        sound = None if request.audio is None else hashlib.sha256(request.audio.tobytes()).hexdigest()
        # A named model is the same one at another address.
        key = (
            self._choice.model_dump(exclude={"url"} if self._choice.model else None),
            replace(request, audio=None),
            sound,
        )
        text, whole = self._memo.recall(key, lambda: self._write(request))
        if not whole:
            raise Dropped("cut short", text)
        return text

    def close(self) -> None:
        if self._opened:
            self._opened.close()

    def _write(self, request: Request) -> tuple[str, bool]:
        choice = self._choice
        with self._lock:
            if self._opened is None and choice.url:
                key = os.environ.get(choice.key_variable)
                self._opened = _Server(choice.url, choice.model or None, key, PATIENCE_SECONDS)
            opened = self._opened = self._opened or _Local(choice, self._device)
        asked = (Message("", "user", request.prompt),)
        return opened.write(Question(request.system, asked, think="full" if choice.think else "off"), request, choice)


class _Server(RemoteServer):
    def write(self, question: Question, request: Request, choice: TeacherChoice) -> tuple[str, bool]:
        if request.audio is not None:
            heard = replace(question.messages[0], audio=wav_bytes(request.audio, RATE))
            question = replace(question, messages=(heard,))
        body = remote_request.body(question, "input_audio")
        if request.image:
            asked, url = body["messages"][-1], f"data:image/png;base64,{base64.b64encode(request.image).decode()}"
            parts = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": asked["content"]}]
            asked["content"] = parts
        return patiently(lambda: self._try(body, question, choice.max_tokens))

    def _try(self, body: remote_request.Json, question: Question, limit: int) -> tuple[str, bool]:
        woken = threading.Event()
        with closing(RemoteDecode(self._send, body, Stream(question.offer), limit, woken.set)) as decode:
            while not decode.done:
                if not decode.ready():
                    woken.wait(RECHECK_SECONDS)
                    woken.clear()
                decode.take()
        return decode.text, not decode.cut_short


class _Local:
    def __init__(self, choice: TeacherChoice, device: str) -> None:
        self._checkpoint = find(choice.model)
        self._model = backends.load(self._checkpoint, torch.get_num_threads(), choice.precision, device)
        self._cache = Cache(self._model)
        self._lock = threading.Lock()

    def write(self, question: Question, request: Request, choice: TeacherChoice) -> tuple[str, bool]:
        assert request.image is None
        chat, capacity, opening = self._model.chat, self._model.capacity, "" if choice.think else request.opening
        with self._lock:
            if request.audio is not None:
                heard = replace(question.messages[0], frames=self._ears.frames(request.audio, words=False))
                question = replace(question, messages=(heard,))
            try:
                tokens = verdict_prompt(chat, capacity, question, opening)
            except MindpaceError as error:
                raise Dropped(REFUSED, str(error)) from error
            source = LocalSource(chat, self._cache, tokens, capacity - len(tokens), question.offer)
            decode = source.start(None, choice.max_tokens)
            while not decode.done:
                finish(source.advance({"speaker": decode}))
        return opening + decode.text, not decode.cut_short

    def close(self) -> None:
        self._cache.close()

    @cached_property
    def _ears(self) -> Ears:
        if ears := load_ears(self._checkpoint, self._model, torch.get_num_threads()):
            return ears
        raise MindpaceError(f"model {self._checkpoint.name!r} cannot hear, so it cannot caption a recording")
