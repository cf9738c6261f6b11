"""How finished a turn reads. The language model's opinion comes free with the prefill."""

import re
from dataclasses import dataclass

import numpy as np

from mindpace.formulation.chat import ChatFormat
from mindpace.formulation.language_model import Logits
from mindpace.formulation.prompt import Prompt
from mindpace.formulation.recogniser import Transcript

# A logistic regression on the logarithms of the three probabilities, fitted to whole and cut-off spoken requests.
WEIGHTS = np.array([0.8, 0.27, 2.0])
BIAS = 3.4
# From the chance that the turn is finished to the doubt that sets the wait. It is steep in the middle, because a
# hesitation lasts most of a second: a wait that is only a little longer costs time and saves no turn.
CHANCES = (0.04, 0.1, 0.6, 0.8, 0.9)
DOUBTS = (1.0, 0.86, 0.84, 0.45, 0.0)

# Two kinds of turn that a small model misjudges. A statement ("I am off to Rome.") is often the lead-in to a request,
# so it gets time for a breath. A lone "yes" or "hello" is rare as a written message, but common as a spoken turn.
STATEMENT = re.compile(r"(?:^|[.?!] )(?:i|we|my|our|he|she|it|they|a|an|the|there|this|that|so|good)\b[^.?!]*[.!]$")
FORMULA = re.compile(r"(?:(?:yes|yeah|no|nope|sure|ok|okay|please|thanks|thank you|hello|hi|bye|goodbye|stop)\W+){1,3}")
BREATH = 0.5


@dataclass(frozen=True)
class Ending:
    sentence: float
    """The probability that the sentence ends after the last word. The recogniser's own full stop means little."""
    message: float
    """The probability that nothing follows that sentence."""

    def doubt(self, transcript: Transcript) -> float:
        """From 0, surely finished, to 1, surely not."""
        text = transcript.text.lower()
        if FORMULA.fullmatch(text):
            return BREATH
        evidence = np.log(np.maximum([self.sentence, self.message, transcript.last_word], 1e-6))
        doubt = float(np.interp(1 / (1 + np.exp(-(WEIGHTS @ evidence + BIAS))), CHANCES, DOUBTS))
        return max(doubt, BREATH) if STATEMENT.search(text) else doubt


def positions(chat: ChatFormat, prompt: Prompt) -> list[int]:
    """Where `read` needs logits: at the last word, and at the punctuation after it."""
    last = prompt.text_end - 1
    recent = range(last, max(0, last - 4), -1)
    return [next((at for at in recent if re.search(r"[\w%]", chat.tokenizer.decode([prompt.tokens[at]]))), last), last]


def read(chat: ChatFormat, logits: Logits) -> Ending:
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    after_word, after_mark = weights / weights.sum(axis=1, keepdims=True)
    closers = [chat.end_of_message, *(chat.encode(mark)[-1] for mark in ".?!")]
    return Ending(float(after_word[closers].sum()), float(after_mark[chat.end_of_message]))
