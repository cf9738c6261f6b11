"""Whether what the caller said over a reply asks for the floor, or only shows that they are listening."""

import re
from enum import Enum, auto


class Words(Enum):
    NONE = auto()
    BACKCHANNEL = auto()
    REQUEST = auto()


_BACKCHANNEL = re.compile(
    r"\b(?:i see|i know|got it|go on|of course|all right|makes sense"
    r"|[hm]+|u+[hm]+|a+h+a?|o+h+|h+[au]+h?|e+r+m?"  # Hums, in any of the ways that a recogniser spells them.
    r"|yeah?|yes|yep|yup|ok|okay|right|alright|sure|true|exactly|wow|cool|nice|great|good|interesting)\b"
)


def classify(transcript: str, *, answering: bool = False) -> Words:
    """`answering` says that the reply has just asked a question, to which "yeah" is an answer."""
    words = " ".join(re.findall(r"\w+", transcript.lower()))
    if not words:
        return Words.NONE
    return Words.REQUEST if answering or _BACKCHANNEL.sub("", words).strip() else Words.BACKCHANNEL
