"""How finished a turn reads. The language model's opinion comes free with the prefill."""

import re
from dataclasses import dataclass

import numpy as np

from mindpace.formulation.chat import ChatFormat
from mindpace.formulation.language_model import Logits
from mindpace.formulation.prompt import Prompt
from mindpace.formulation.recogniser import Transcript

# Doubts, by the wait that they stand for.
COMMA, BEAT, AFTERTHOUGHT, BREATH, UNFINISHED = 0.24, 0.36, 0.53, 0.68, 1.0

# A logistic regression on the logarithms of the three probabilities, fitted to whole and cut-off spoken requests.
WEIGHTS = np.array([0.8, 0.27, 2.0])
BIAS = 3.4
# From the chance that the sentence is finished to the doubt. It is steep, because a hesitation lasts most of a
# second: a wait that is only a little longer costs time and saves no turn.
BY_CHANCE = ((0.5, 0.8, 0.9), (UNFINISHED, BEAT, 0))
# A whole sentence that is unlikely to be the whole message is the lead-in to a request: "I am off to Rome."
BY_MESSAGE = ((0.3, 0.8), (BREATH, 0))

# What a small model misjudges. Some turns in, it takes any sentence for a whole message, so statements are also
# known by their first word.
STATEMENT = re.compile(
    r"(?:^|[.?!] )(?:i|we|my|our|he|she|it|they|an?|the|there|this|that|so|good"
    r"|because|since|although|if|when i|while|after|before|as|for)\b[^.?!]*[.!]$"
)
# A command is followed by an afterthought far more often than a question is, unless it is as curt as "Stop the music."
BY_COMMAND_WORDS = ((3, 6), (COMMA, AFTERTHOUGHT))
QUESTION = re.compile(
    r"\?$|(?:^|[.?!] )(?:wh(?:at|o|ere|en|y|ich)|how|is|are|do|does|did|can|could|should|would|will)\b[^.?!]*\.$"
)
# An answer of a word or two is rare as a written message, but common as a spoken turn.
OPENER = (
    r"(?:u[hm]+|e+r+m?|h+m+|so|well|now|hey|sorry|and|but|or|if|the|an?|my|to|i"
    r"|what|who|how|where|when|which|can|could|do|is)\b"
)
FORMULA = r"(?:yes|yeah|no|nope|sure|ok|okay|please|thanks|thank you|hello|hi|bye|goodbye|stop)"
SHORT_ANSWER = re.compile(rf"(?:{FORMULA}\W+){{1,3}}|(?!{OPENER})\w+\W+")
GREETING = re.compile(r"(?:hello|hi|ok|okay|alright)\b")  # As often the start of a turn as all of it.
# Any number of digits reads as complete, and people dictate them in groups.
DIGIT = r"(?:\d|\b(?:zero|oh|one|two|three|four|five|six|seven|eight|nine)\b)"
DICTATED = r"(?:number|code|pin|id|phone|card|account|reference|extension|call|dial)"
DICTATION = re.compile(rf"(?:\b{DICTATED}\b[^.?!]*{DIGIT}|{DIGIT}[ ,-]+{DIGIT}|^\d{{2,}})[.!]$|\b{DICTATED} is \d+\?$")


@dataclass(frozen=True)
class Ending:
    sentence: float
    """The probability that the sentence ends after the last word. The recogniser's own full stop means little."""
    message: float
    """The probability that nothing follows that sentence."""

    def doubt(self, transcript: Transcript) -> float:
        """From 0, surely finished, to 1, surely not."""
        text = transcript.text[-300:].lower()
        if DICTATION.search(text):
            return UNFINISHED
        if SHORT_ANSWER.fullmatch(text):
            return BREATH if GREETING.match(text) else BEAT
        evidence = np.log(np.maximum([self.sentence, self.message, transcript.last_word], 1e-6))
        chance = 1 / (1 + np.exp(-(WEIGHTS @ evidence + BIAS)))
        lead_in = BREATH if STATEMENT.search(text) else np.interp(self.message, *BY_MESSAGE)
        command = 0 if QUESTION.search(text) else np.interp(len(text.split()), *BY_COMMAND_WORDS)
        return float(max(np.interp(chance, *BY_CHANCE), lead_in, command))


def positions(chat: ChatFormat, prompt: Prompt) -> list[int]:
    """Where `read` needs logits: at the last word, and at the punctuation after it."""
    last = prompt.text_end - 1
    recent = ((at, prompt.tokens[at]) for at in range(last, max(0, last - 4), -1))
    words = (
        at for at, token in recent if isinstance(token, int) and re.search(r"[\w%]", chat.tokenizer.decode([token]))
    )
    return [next(words, last), last]


def read(chat: ChatFormat, logits: Logits) -> Ending:
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    after_word, after_mark = weights / weights.sum(axis=1, keepdims=True)
    closers = [chat.end_of_message, *(chat.encode(mark)[-1] for mark in ".?!")]
    return Ending(float(after_word[closers].sum()), float(after_mark[chat.end_of_message]))
