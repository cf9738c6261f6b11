"""One call's place in the engine: its cache, and the work that it has there."""

import contextlib
from collections.abc import Generator, Sequence
from dataclasses import dataclass

from mindpace.audio import Samples
from mindpace.core.conversation import Message
from mindpace.errors import MindpaceError
from mindpace.formulation.language_model import follow
from mindpace.formulation.prompt import Prompter
from mindpace.formulation.recogniser import Transcript
from mindpace.runtime import remote
from mindpace.runtime.brains import Brains
from mindpace.runtime.config import Config
from mindpace.runtime.engine import Engine, Job
from mindpace.runtime.remote import Remote
from mindpace.runtime.reply import START_SLACK, Reply, Request

# Each kind of work yields to a reply that has less than this many seconds left to play.
FINAL_TRANSCRIPT = START_SLACK
RUNNING_TRANSCRIPT = 0.8
PREFILL = 1.5


@dataclass(frozen=True)
class Draft:
    reply: Reply
    job: Remote


class Slot:
    def __init__(self, engine: Engine, brains: Brains, config: Config) -> None:
        self.brains = brains
        self._engine = engine
        self._timeout = config.stall_seconds
        self._cache = brains.language_model.new_cache()
        self._prompter = Prompter(brains.language_model, config.history_tokens)
        self._prefill: Remote | None = None
        self._draft: Draft | None = None

    async def recognise(self, audio: Samples, draft: Transcript, *, urgent: bool) -> Transcript:
        steps = self.brains.recogniser.transcribe(audio, draft)
        return await remote.run(self._engine, steps, FINAL_TRANSCRIPT if urgent else RUNNING_TRANSCRIPT, self._timeout)

    def prefill(self, instructions: str, messages: Sequence[Message], words: str = "", *, trim: bool = False) -> None:
        """When there is time, bring the cache up to the caller's next turn, which starts with `words`."""

        def steps() -> Generator[None, None, None]:
            if trim:
                self._prompter.trim(instructions, messages)
            with contextlib.suppress(MindpaceError):  # The reply will meet the same fault, and report it.
                prompt = self._prompter.build(instructions, [*messages, Message("", "user", words)])
                yield from follow(self._cache, prompt.tokens[: prompt.text_end])

        self.rest()
        self._prefill = Remote(self._engine, steps(), lambda now: now + PREFILL, self._timeout)
        self._prefill.start()

    def speculate(self, request: Request) -> Draft:
        """Start on a reply, or go on with the last one if the request is the same."""
        self.rest()
        if self._draft is None or self._draft.reply.request != request:
            reply = Reply(self.brains, self._cache, self._prompter, request)
            self._draft = Draft(reply, Remote(self._engine, reply.steps(), reply.deadline, self._timeout))
        self._draft.job.start()
        return self._draft

    def release(self, request: Request) -> Draft:
        """The reply to `request`, for real. Whoever takes it stops its job."""
        draft, self._draft = self.speculate(request), None
        draft.reply.released = True
        draft.job.start()
        return draft

    def rest(self) -> None:
        """Suspend the work that nobody is waiting for."""
        if self._prefill:
            self._prefill.stop()
        self.suspend_draft()

    def close(self) -> None:
        """Give the cache's memory back now: finished jobs refer to it until the garbage collector finds them."""

        def steps() -> Generator[None, None, None]:
            self._cache.close()
            yield

        self.rest()
        self._engine.add(Job(steps(), lambda now: now, lambda _: None))  # After any step that is using it.

    def suspend_draft(self) -> None:
        if self._draft:
            self._draft.job.stop()
