"""Moonshine on ONNX Runtime. Its cost follows the clip's length, and a draft is checked in one pass."""

from collections.abc import Generator, Sequence
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from mindpace.audio import Samples
from mindpace.core.clock import RATE
from mindpace.formulation.recogniser import Transcript
from mindpace.inference import open_session

START, END = 1, 2
SHORT_CLIP_TAIL = RATE // 10  # Without this silence after it, a lone word is often repeated or lost.
TOKENS_PER_SECOND = 9  # More than anyone says: it ends a decoder that loops.
WORTH_CHECKING = 4  # One pass over a draft costs about this many single steps.


class Moonshine:
    quick = True

    def __init__(self, folder: Path, threads: int) -> None:
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        # From its training text, the model sometimes opens with a list number, and may stop there. Without the
        # token that starts a numeral, a number that really opens the turn is spelled out.
        self._false_starts = [self._tokenizer.token_to_id("▁")]
        self._encoder = open_session(folder / "encoder.onnx", threads)
        self._check = open_session(folder / "check.onnx", threads)
        self._step = open_session(folder / "step.onnx", threads)
        self._outputs = [output.name for output in self._check.get_outputs()]
        self._step_outputs = [name for name in self._outputs if ".encoder." not in name]

    def transcribe(self, audio: Samples, draft: Transcript) -> Generator[None, None, Transcript]:
        if len(audio) < RATE:
            audio = np.pad(audio, (0, SHORT_CLIP_TAIL))
        (heard,) = self._encoder.run(None, {"input_values": audio[None]})
        limit = 4 + len(audio) * TOKENS_PER_SECOND // RATE
        tokens: list[int] = []
        scores: list[Samples] = []  # The logits from which each token was chosen.
        guess: Sequence[int] = draft.tokens
        past: dict[str, Samples] = {}
        while len(tokens) < limit and END not in tokens:
            yield
            if not past or len(guess) >= WORTH_CHECKING:
                new, past = self._verify(heard, tokens, guess)
            else:
                logits, *present = self._step.run(self._step_outputs, {"input_ids": [tokens[-1:]], **past})
                new, past = logits[0], past | _as_past(self._step_outputs, present)
            scores += list(new)
            tokens += new.argmax(-1).tolist()
            guess = _rejoin(tokens, draft.tokens)
        words = tuple(token for token in tokens[:limit] if token != END)
        return Transcript(self._tokenizer.decode(words).strip(), words, self._last_word(words, scores))

    def _verify(self, heard: Samples, known: list[int], guess: Sequence[int]) -> tuple[Samples, dict[str, Samples]]:
        """The logits for as much of `guess` as the model would have written after `known`, and for one token more."""
        inputs = {"input_ids": [[START, *known, *guess]], "encoder_hidden_states": heard}
        logits, *present = self._check.run(self._outputs, inputs)
        logits[0, 0, self._false_starts] = -np.inf
        logits = logits[0, len(known) :]
        agreed = next((index for index, token in enumerate(guess) if token != logits[index].argmax()), len(guess))
        length = len(known) + agreed + 1
        past = _as_past(self._outputs, present)
        return logits[: agreed + 1], {
            name: kv[:, :, :length] if ".decoder." in name else kv for name, kv in past.items()
        }

    def _last_word(self, tokens: Sequence[int], scores: list[Samples]) -> float:
        probability = 1.0
        for token, logits in reversed(list(zip(tokens, scores, strict=False))):
            piece = self._tokenizer.id_to_token(token) or ""
            if any(map(str.isalnum, piece)):
                probability /= float(np.exp(logits - logits[token]).sum())
            if piece.startswith("▁"):
                break
        return probability


def _as_past(outputs: list[str], present: list[Samples]) -> dict[str, Samples]:
    return {name.replace("present", "past_key_values"): kv for name, kv in zip(outputs[1:], present, strict=True)}


def _rejoin(tokens: list[int], draft: Sequence[int]) -> Sequence[int]:
    """The rest of the draft, if the newest token has come back to it after a disagreement."""
    for index in range(max(0, len(tokens) - 3), min(len(draft), len(tokens) + 2)):
        if draft[index] == tokens[-1]:
            return draft[index + 1 :]
    return ()
