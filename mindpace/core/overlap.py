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
    r"\b(?:stop|wait|no|not|nope|nah|don't|never|hold|hang|pause|shut|slow|slower|louder|sorry|pardon|excuse"
    r"|what|why|who|where|when|which|how|enough|cancel|quiet|wrong|but|actually|again|repeat|skip|next|please"
    r"|hey|hello|bye|goodbye)\b"
)
_PRAISE = (
    r"(?:right|true|correct|fair|cool|nice|neat|great|good|fine|lovely|perfect|amazing|awesome|wonderful|excellent"
    r"|brilliant|fantastic|super|splendid|terrific|marvell?ous|incredible|impressive|beautiful|sweet|clever|helpful"
    r"|useful|handy|interesting|fascinating|curious|funny|strange|odd|weird|crazy|wild|sad|awful|terrible)"
)
_LEAD_IN = r"(?:that's|that is|it's|you're|you are|that sounds|sounds?|how)"
# Longer forms come first, so that their words are not taken one by one.
_AGREEMENTS = (
    r"(?:please )?(?:(?:go|carry) on|go ahead|keep going|continue)(?: please)?",
    r"i (?:see|know) what you mean|i (?:didn't|did not|never) (?:know|knew) that|i had no idea",
    r"i'm (?:listening|with you)",
    r"i (?:see|know|agree|understand|hear you|get it|follow|bet|guess|suppose|(?:like|love) (?:it|that))(?: so)?",
    r"no (?:way|kidding|problem|worries|doubt)|not bad|oh (?:no|dear|my|boy|man)|(?:my )?(?:god|gosh|goodness)",
    r"(?:that )?makes sense(?: to me)?|fair enough|good (?:to know|point|idea|one|call)|sure thing|me too|you bet",
    r"got (?:it|you)|of course|all right|for sure|thank you|yes (?:sir|ma'am)",
    rf"(?:{_LEAD_IN} )?(?:(?:very|so|quite|pretty|really) )?{_PRAISE}",
    r"[a-z]|[hm]+|u+[hm]+|a+h+a?|o+h+|h+[au]+[hm]?|(?:ha)+|e+r+m?|aw+|are(?= right)",  # Hums, however spelled.
    r"yeah?|yay|yes|yep|yup|ok|okay|alright|sure|exactly|indeed|really|totally|absolutely|definitely|certainly",
    r"precisely|naturally|quite|seriously|agreed|understood|noted|gotcha|thanks|wow|whoa",
)
_AGREEING = re.compile(rf"\b(?:{'|'.join(_AGREEMENTS)})\b(?!')")


def classify(transcript: str, last_word: float | None, *, answering: bool = False) -> Words:
    """`last_word` is that word's probability, or None if the caller is still speaking it.

    `answering` says that the reply has just asked a question, to which "yeah" is an answer.
    """
    words = re.findall(r"\w+(?:'\w+)?", transcript.lower().replace("’", "'"))
    if not words:
        return Words.NONE
    # An agreement of two words may have been cut after its first, so that one proves nothing yet.
    rest = _beyond_agreement(words)
    if _asks(_beyond_agreement(words[:-1])) and _asks(rest):
        return Words.REQUEST
    if last_word is not None and (_asks(rest) or (last_word >= SURE if rest else answering)):
        return Words.SHORT_REQUEST
    return Words.BACKCHANNEL


def _beyond_agreement(words: list[str]) -> list[str]:
    return _AGREEING.sub(" ", " ".join(words)).split()


def _asks(words: list[str]) -> bool:
    return len(words) >= LONG or bool(_STOPPING.search(" ".join(words)))
