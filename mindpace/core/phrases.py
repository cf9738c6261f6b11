"""Where to end the next phrase for the voice."""

from collections.abc import Sequence

from mindpace.core.speakable import Word

LONG_PHRASE = 25  # spoken words; a phrase is synthesised whole, so a longer one keeps the listener waiting
_OVERRUN = 5  # a sentence end this little further on is worth more than a break before it
_SHORT_PHRASE = 5  # too few words to cover the synthesis of a long phrase after them
_CONJUNCTIONS = frozenset({"although", "and", "because", "but", "or", "unless", "when", "which", "while"})


def phrase_length(words: Sequence[Word], *, hurry: bool) -> int:
    """How many of the waiting words to synthesise now; 0 means wait. `hurry` says that playback is about to run dry."""
    said = fitting = clause = said_by_clause = conjunction = 0
    for count, word in enumerate(words, 1):
        if word.spoken in _CONJUNCTIONS and _SHORT_PHRASE <= said <= LONG_PHRASE:
            conjunction = count - 1
        first = said == 0
        said += len(word.spoken.split())
        if said > LONG_PHRASE + _OVERRUN and not first:
            break
        if word.ends_sentence:
            return count
        if said <= LONG_PHRASE or first:
            fitting = count
            if word.spoken.endswith((",", ";", ":")):
                clause, said_by_clause = count, said
    if hurry and clause:
        return clause
    if said < LONG_PHRASE:
        return len(words) if hurry else 0
    return clause if said_by_clause >= _SHORT_PHRASE else conjunction or fitting
