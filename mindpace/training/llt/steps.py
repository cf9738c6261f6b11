"""What each stage of the preparation does with one item."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from random import Random

from mindpace.audio.files import read_audio
from mindpace.core.clock import RATE
from mindpace.formulation.ears import LONGEST
from mindpace.training.evaluation.thoughts import CUES
from mindpace.training.llt.authors import Author
from mindpace.training.llt.describers import Clip, Describer, Describers
from mindpace.training.llt.items import Item, answered
from mindpace.training.llt.streaming import Attempts
from mindpace.training.retrying import Dropped
from mindpace.training.rows import Turn


@dataclass(frozen=True)
class Steps:
    seed: int
    author: Author
    transcribe: Describer
    describers: Describers
    known: Callable[[Item], str]
    """A description that needs no listening, or nothing."""
    mistake: Callable[[Item, Random], Turn]
    rewrite: Callable[[Item], Turn] | None = None
    """In place of continuations."""
    longest_speech: float = math.inf

    def describe(self, item: Item, attempt: Attempts) -> list[Item]:
        """A recording without words gets its transcript, since serving would give the model one too."""
        if known := self.known(item):
            return [item.changed(description=known)]
        turns, lines = list(item.row.messages), []
        heard = [(at, turn.audio) for at, turn in enumerate(turns) if turn.audio and turn.role == "user"]
        for number, (at, path) in enumerate(heard, 1):
            if not (clip := attempt("recordings", partial(self._clip, path, turns[at].content.strip()))):
                return []
            turns[at] = turns[at].model_copy(update={"content": clip.words})
            for part, describers in self.describers.items():
                texts = [attempt(name, partial(describer, clip)) for name, describer in describers.items()]
                lines += [f"Recording {number}, {part}:", *(text.strip() for text in texts if text)]
        return [item.changed(row=item.row.model_copy(update={"messages": tuple(turns)}), description="\n".join(lines))]

    def right(self, item: Item, attempt: Attempts) -> list[Item]:
        if "short" in item.traces:
            return [item]
        trace = attempt("short traces", lambda: self.author.right(item))
        return [item.changed(row=answered(item.row, trace))] if trace else []

    def harder(self, item: Item, attempt: Attempts) -> list[Item]:
        harder = attempt("questions", lambda: self.author.harder(item, self._random(item, "harder")))
        return [item, harder] if harder else [item]

    def wrong(self, item: Item, attempt: Attempts) -> list[Item]:
        trace = item.traces.get("wrong") or attempt("traces", lambda: self.mistake(item, self._random(item, "wrong")))
        return [item.changed(row=item.row.model_copy(update={"rejected": trace}))]

    def lengthen(self, item: Item, attempt: Attempts) -> list[Item]:
        """Both get the same cue, so that a cue says nothing about whether a mistake came before it."""
        if self.rewrite:
            return [item.changed(refined=attempt("rewritten traces", partial(self.rewrite, item)))]
        cue = self._random(item, "cue").choice(CUES)
        starts = {"refined": item.traces["short"], "corrected": item.traces.get("wrong")}
        longer = {
            name: start and attempt(f"{name} traces", partial(self.author.longer, item, start, cue))
            for name, start in starts.items()
        }
        return [item.changed(**longer)]

    def _clip(self, path: Path, words: str) -> Clip:
        clip = Clip(path, read_audio(path, RATE), words)
        if len(clip.audio) > LONGEST:
            raise Dropped(f"longer than {LONGEST // RATE} s", str(path))
        clip = clip if words else replace(clip, words=self.transcribe(clip))
        if clip.words.strip() and len(clip.audio) > self.longest_speech * RATE:  # Or traces would cite what is unheard.
            raise Dropped(f"speech longer than longest_speech, {self.longest_speech:g} s", str(path))
        return clip

    def _random(self, item: Item, purpose: str) -> Random:
        return Random(f"{self.seed} {item.row.id} {purpose}")
