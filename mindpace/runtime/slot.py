"""One call's place in the engine: its cache, and the work that it has there."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import TypeVar

from mindpace.audio import Samples
from mindpace.core.conversation import Message
from mindpace.formulation.question import Question
from mindpace.formulation.recogniser import Transcript
from mindpace.runtime import remote
from mindpace.runtime.brains import Brains
from mindpace.runtime.config import Config
from mindpace.runtime.engine import Engine, Job
from mindpace.runtime.mind import Mind
from mindpace.runtime.remote import Remote
from mindpace.runtime.reply import START_SLACK, Reply, Request

T = TypeVar("T")

# Each kind of work yields to a reply that has less than this many seconds left to play.
FINAL_TRANSCRIPT = START_SLACK
RUNNING_TRANSCRIPT = 0.8
PREFILL = 1.5


@dataclass(frozen=True)
class Draft:
    reply: Reply
    job: Remote

    def close(self) -> None:
        self.job.stop()
        self.reply.close()


class Slot:
    def __init__(self, engine: Engine, brains: Brains, config: Config) -> None:
        self.brains = brains
        self.sends_audio = config.sends_audio
        self._engine = engine
        self._timeout = config.stall_seconds
        self._mind = Mind(brains, config, engine.wake)
        self._prefill: Remote | None = None
        self._draft: Draft | None = None

    async def recognise(self, audio: Samples, draft: Transcript, *, urgent: bool) -> Transcript:
        return await self.run(self.brains.recogniser.transcribe(audio, draft), urgent=urgent)

    async def run(self, steps: Generator[None, None, T], *, urgent: bool) -> T:
        """Work on the caller's audio."""
        return await remote.run(self._engine, steps, FINAL_TRANSCRIPT if urgent else RUNNING_TRANSCRIPT, self._timeout)

    def job(self, steps: Generator[None, None, object], deadline: Callable[[float], float], patience: float) -> Remote:
        """Work with a deadline of its own, not yet started."""
        return Remote(self._engine, steps, deadline, patience)

    def prefill(self, question: Question, turn: Message, *, trim: bool = False) -> None:
        """When there is time, prepare for the caller's next turn, of which `turn` is the start."""
        self.rest()
        steps = self._mind.prepare(question, turn, trim=trim)
        self._prefill = Remote(self._engine, steps, lambda now: now + PREFILL, self._timeout)
        self._prefill.start()

    def speculate(self, request: Request) -> Draft:
        """Start on a reply, or go on with the last one if the request is the same."""
        self.rest()
        if self._draft is None or self._draft.reply.request != request:
            if self._draft:
                self._draft.close()
            reply = Reply(self._mind, self.brains.voice, request)
            self._draft = Draft(reply, Remote(self._engine, reply.steps(), reply.deadline, self._timeout))
        self._draft.job.start()
        return self._draft

    def release(self, request: Request) -> Draft:
        """The reply to `request`, for real. Whoever takes it closes it."""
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
            self._mind.close()
            yield

        self.rest()
        if self._draft:
            self._draft.close()
        self._engine.add(Job(steps(), lambda now: now, lambda _: None))  # After any step that is using it.

    def suspend_draft(self) -> None:
        if self._draft:
            self._draft.job.stop()
