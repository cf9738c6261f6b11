"""Puts rows to a model as a call would: the same recogniser, ears, prompt and writer."""

import asyncio
import math
import threading
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from mindpace.audio import Samples
from mindpace.audio.files import read_audio, wav_bytes
from mindpace.core.clock import RATE
from mindpace.core.conversation import SILENCE, Message
from mindpace.core.steps import finish
from mindpace.core.styles import without_tags
from mindpace.core.thinking import Mode
from mindpace.core.tools import Offer
from mindpace.errors import MindpaceError
from mindpace.formulation.cache import Cache, Text
from mindpace.formulation.ears import LONGEST
from mindpace.formulation.language_model import Logits
from mindpace.formulation.markup import Lead
from mindpace.formulation.question import Question
from mindpace.formulation.recogniser import Recogniser, Transcript
from mindpace.formulation.writer import Writer
from mindpace.runtime.brains import Brains
from mindpace.runtime.config import Config
from mindpace.runtime.engine import RECHECK_SECONDS
from mindpace.runtime.mind import Mind
from mindpace.runtime.recording import trimmed
from mindpace.runtime.utterance import Utterance
from mindpace.training.evaluation.gap import reverse_kl
from mindpace.training.evaluation.questions import asked
from mindpace.training.evaluation.reopened import Reopened
from mindpace.training.evaluation.scoring import Reply
from mindpace.training.rows import Row, Turn

REPLY_TOKENS = 256
NOISE_LEVEL = 0.05  # About that of speech, and the same for every clip, so that it tells nothing of their loudness.

Sound = Literal["kept", "removed", "noise", "typed", "alone"]
"""The last two give a recording's words without it, and it without its words."""

Buffered = Callable[[Writer, str], float]
"""Given the text that a step has added, the seconds of speech that wait to be played."""


def in_text(writer: Writer, text: str) -> float:
    """A written reply never runs dry."""
    return math.inf


def transcribe(recogniser: Recogniser, audio: Samples) -> str:
    """A whole clip at 16 kHz, of any length."""

    async def recognise(piece: Samples, draft: Transcript) -> Transcript:
        return finish(recogniser.transcribe(piece, draft))

    utterance = Utterance()
    utterance.append(audio)
    return asyncio.run(utterance.transcribe(recognise)).text


def transcribed(row: Row, recogniser: Recogniser) -> Row:
    """With the words that serving would give the model, where a caller's recording has none."""

    def worded(turn: Turn) -> Turn:
        if turn.role != "user" or turn.audio is None or turn.content.strip():
            return turn
        return turn.model_copy(update={"content": transcribe(recogniser, read_audio(turn.audio, RATE))})

    return row.model_copy(update={"messages": tuple(map(worded, row.messages))})


class Answerer:
    def __init__(self, brains: Brains, config: Config, max_tokens: int = REPLY_TOKENS) -> None:
        self.brains = brains
        self._config = config
        self._max_tokens = max_tokens
        self._woken = threading.Event()
        # One for all rows, so that instructions and tools that they share are read once.
        self.mind = Mind(brains, config, self._woken.set)

    def question(self, row: Row, think: Mode, sound: Sound = "kept") -> Question:
        turns = asked(row)
        answered = max((index for index, turn in enumerate(turns) if turn.role == "assistant"), default=-1)
        messages: list[Message] = []
        for index, turn in enumerate(turns):
            message = turn.as_message()
            if turn.audio and turn.role == "user":
                message = self._recorded(turn.audio, turn.content, sound, words_only=index < answered)
            call = message.call and replace(message.call, id=f"call_{index}")
            messages.append(replace(message, call=messages[-1].call if turn.role == "tool" else call))
        instructions = self._config.instructions if row.instructions is None else row.instructions
        return Question(instructions, tuple(messages), Offer(row.tools), think, self._max_tokens)

    def first_turn(self, message: Message, think: Mode) -> Question:
        return Question(self._config.instructions, (message,), Offer(), think, self._max_tokens)

    def hear(self, audio: Samples, words: str = "", *, words_only: bool = False) -> Message:
        """A spoken turn, at 16 kHz. It is transcribed unless its words are given."""
        words = words.strip() or transcribe(self.brains.recogniser, audio)
        return Message("", "user", words or SILENCE) if words_only else self._heard(audio, words)

    def answer(self, question: Question, budget: int | None = None) -> Reply:
        """`budget` is the longest thought, in tokens, if it is not to be the configured one."""
        try:
            source = self.mind.source(finish(self.mind.read(question)))
            return self.write(Writer(source, question, budget or self._config.thought_tokens))
        except MindpaceError as error:
            return Reply(failure=str(error))

    def reconsider(self, question: Question, thought: str, cue: str) -> Reply:
        """The reply after a finished thought has been opened again with a cue. Its thought holds all three parts."""
        try:
            source = Reopened(self.mind.source(finish(self.mind.read(question))), f"{thought.strip()}\n{cue}")
            reply = self.write(Writer(source, question, self._config.thought_tokens))
        except MindpaceError as error:
            return Reply(failure=str(error))
        return replace(reply, thought=source.thought)

    def write(self, writer: Writer, buffered: Buffered = in_text) -> Reply:
        failure, text = None, ""
        try:
            while not writer.done:
                if not writer.ready():
                    self._woken.wait(RECHECK_SECONDS)
                    self._woken.clear()
                text = finish(writer.write(buffered(writer, text)))
        except MindpaceError as error:
            failure = str(error)
        finally:
            writer.close()
        return Reply(without_tags(writer.text).strip(), writer.thought, tuple(writer.calls), writer.cut_short, failure)

    def divergence(self, heard: Question, read: Question, reply: Reply) -> list[float]:
        """At each token of the reply, the KL divergence of a local model's prediction for one from the other."""
        model = self.brains.language_model
        thought = Lead(reply.thought, finished=True).tokens(model.chat) if reply.thought else []
        said = [*thought, *model.chat.encode(reply.text)]

        def logits(question: Question) -> Logits:
            prompt = finish(self.mind.read(question)).prompt.tokens
            tokens = [*prompt, *said][: model.capacity]
            with closing(Cache(model)) as cache:
                return finish(cache.follow({"speaker": Text(tokens, range(len(prompt) - 1, len(tokens)))}))["speaker"]

        return reverse_kl(logits(heard), logits(read))

    def _heard(self, audio: Samples, words: str) -> Message:
        ears, speech = self.brains.ears, trimmed(audio)
        sent = self._config.sends_audio and len(speech) <= LONGEST
        frames = ears.frames(speech, words=bool(words)) if ears else ()
        return Message("", "user", words or SILENCE, frames=frames, audio=wav_bytes(speech, RATE) if sent else None)

    def _recorded(self, file: Path, words: str, sound: Sound, *, words_only: bool) -> Message:
        """A transcript goes with its sound. Otherwise the model could read what it is not meant to hear."""
        if sound == "removed":
            return Message("", "user", SILENCE)
        if sound == "typed":
            return Message("", "user", words.strip() or SILENCE)
        audio = read_audio(file, RATE)
        if sound == "alone" and not words_only:
            return replace(self._heard(audio, ""), text=ears.stand_in if (ears := self.brains.ears) else "")
        if sound == "noise":
            audio, words = np.random.default_rng(len(audio)).normal(0, NOISE_LEVEL, len(audio)).astype(np.float32), ""
        return self.hear(audio, words, words_only=words_only)
