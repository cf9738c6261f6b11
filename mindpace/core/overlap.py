"""Whether what the caller said over a reply asks for the floor, or only shows that they are listening."""

import re
from enum import Enum, auto


class Words(Enum):
    NONE = auto()
    BACKCHANNEL = auto()
    SHORT_REQUEST = auto()  # A request, unless the caller goes on and it proves to be half of "got it".
    REQUEST = auto()


LONG = 3  # So many words beyond agreement say something, whatever they are.
SURE = 0.55  # Hums and coughs come out of a recogniser as some word or other, but seldom with this probability.

_STOPPING = re.compile(
    r"\b(?:stop|wait|no|not|nope|don't|hold|hang|sorry|pardon|excuse|what|why|who|where|when|which|how"
    r"|enough|cancel|quiet|wrong|but|actually|again|repeat|skip|next|please|hey|hello)\b"
)
_AGREEING = re.compile(
    r"\b(?:i (?:see|know|agree|understand|hear you|get it|follow|bet)|got (?:it|you)|(?:go|carry) on|keep going"
    r"|of course|all right|for sure|(?:that )?makes sense|fair enough|no (?:way|kidding)|good to know|thank you"
    r"|[a-z]|[hm]+|u+[hm]+|a+h+a?|o+h+|h+[au]+[hm]?|e+r+m?|aw+|are(?= right)"  # Hums, however they get spelled.
    r"|(?:that's|that is|it's|sounds?|very|so|quite|how) (?=[a-z])(?!wrong|not|enough)"
    r"|yeah?|yay|yes|yep|yup|ok|okay|right|alright|sure|true|exactly|indeed|really|totally|absolutely|definitely"
    r"|certainly|agreed|understood|gotcha|thanks|wow|whoa|cool|nice|neat|great|good|fine|lovely|perfect|amazing"
    r"|awesome|wonderful|interesting|funny)\b(?!')"
)


def classify(transcript: str, last_word: float | None, *, answering: bool = False) -> Words:
    """`last_word` is that word's probability, or None if the caller is still speaking it.

    `answering` says that the reply has just asked a question, to which "yeah" is an answer.
    """
    words = re.findall(r"\w+(?:'\w+)?", transcript.lower().replace("’", "'"))
    if not words:
        return Words.NONE
    # An agreement of two words may have been cut after its first, so that one proves nothing yet.
    if _asks(_beyond_agreement(words[:-1])) and _asks(_beyond_agreement(words)):
        return Words.REQUEST
    rest = _beyond_agreement(words)
    if last_word is not None and (answering or _asks(rest) or (rest and last_word >= SURE)):
        return Words.SHORT_REQUEST
    return Words.BACKCHANNEL


def _beyond_agreement(words: list[str]) -> list[str]:
    return _AGREEING.sub(" ", " ".join(words)).split()


def _asks(words: list[str]) -> bool:
    return len(words) >= LONG or bool(_STOPPING.search(" ".join(words)))
