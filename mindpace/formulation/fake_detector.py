"""A model that `train hir-sdd` wrote: it scores a few seconds of speech, and says why."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from scipy.special import log_softmax

from mindpace.audio import Samples
from mindpace.core.conversation import Frame, Message, Token
from mindpace.core.tools import Offer
from mindpace.errors import MindpaceError
from mindpace.formulation import backends, evidence
from mindpace.formulation.cache import Cache, Text
from mindpace.formulation.checkpoint import find
from mindpace.formulation.choices import Precision
from mindpace.formulation.detector_card import Card, read_card
from mindpace.formulation.ears import Ears, Impression, load_ears
from mindpace.formulation.evidence import Finding
from mindpace.formulation.language_model import LanguageModel
from mindpace.formulation.local_source import LocalSource
from mindpace.formulation.prompt import Prompter


@dataclass(frozen=True)
class FakeDetector:
    card: Card
    model: LanguageModel
    ears: Ears

    def examine(self, audio: Samples) -> Generator[None, None, tuple[float, Finding | None]]:
        """lp(Real) - lp(Fake), and its finding if that is well formed. It yields between passes."""
        frames = yield from Impression(self.ears).follow(audio, words=True, ended=True)
        with closing(Cache(self.model)) as cache:
            real = yield from self._log_prob(cache, frames, evidence.LABELS[False])
            fake = yield from self._log_prob(cache, frames, evidence.LABELS[True])
            return real - fake, (yield from self._explain(cache, frames))

    def _log_prob(self, cache: Cache, frames: tuple[Frame, ...], label: str) -> Generator[None, None, float]:
        yield
        prompt, chat = self._prompt(frames, evidence.ASK_LABEL), self.model.chat
        reply = [*chat.encode(label), chat.end_of_reply]
        text = Text([*prompt, *reply[:-1]], range(len(prompt) - 1, len(prompt) + len(reply) - 1))
        logits = (yield from cache.follow({"speaker": text}))["speaker"]
        return float(log_softmax(logits, axis=-1)[range(len(reply)), reply].sum())

    def _explain(self, cache: Cache, frames: tuple[Frame, ...]) -> Generator[None, None, Finding | None]:
        prompt = self._prompt(frames, evidence.ASK_REASONS)
        room = min(self.card.tokens, self.model.capacity - len(prompt))
        source = LocalSource(self.model.chat, cache, prompt, room, Offer())
        decode = source.start(None, room)
        while not decode.done:
            yield
            yield from source.advance({"speaker": decode})
        return None if decode.cut_short else evidence.parse_parts(decode.thought, decode.text)

    def _prompt(self, frames: tuple[Frame, ...], question: str) -> list[Token]:
        prompter = Prompter(self.model.chat, self.model.capacity, self.model.capacity)
        return prompter.build(evidence.INSTRUCTIONS, [Message("", "user", question, frames)]).tokens


def load_fake_detector(
    folder: Path, threads: int, precision: Precision | None = None, device: str = "cpu"
) -> FakeDetector:
    folder = folder.expanduser()
    card, checkpoint = read_card(folder), find(str(folder.absolute()))
    model = backends.load(checkpoint, threads, precision, device)
    if not (ears := load_ears(checkpoint, model, threads)):
        raise MindpaceError(f"the model in {folder} cannot hear, so it is no detector")
    return FakeDetector(card, model, ears)
