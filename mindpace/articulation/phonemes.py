"""Words to phonemes, with the place where each word starts."""

from collections.abc import Sequence
from functools import cache
from itertools import accumulate, pairwise

from piper_tts.phonemize_espeak import EspeakPhonemizer

MARKS = set("ˈˌː.,;:!?- ")  # Stress, length and punctuation: no sound of their own, and they vary with context.


@cache
def _espeak() -> EspeakPhonemizer:
    """espeak's state is global, so it is set up only once in a process."""
    return EspeakPhonemizer()


class Phonemiser:
    def __init__(self, language: str) -> None:
        self._espeak = _espeak()
        self._language = language

    def __call__(self, words: Sequence[str]) -> tuple[list[str], list[int]]:
        """The phonemes of the words said together; the index of each word's first one, and their total.

        espeak joins small words and splits others, so its spaces alone do not mark ours. Each word's share of the
        sounds gives an estimate, and a space beside that estimate settles it.
        """
        phonemes = self._phonemes(" ".join(words))
        sounds = [index for index, phoneme in enumerate(phonemes) if phoneme not in MARKS]
        if not sounds:
            return [], [0] * (len(words) + 1)
        alone = [sum(phoneme not in MARKS for phoneme in self._phonemes(word)) for word in words]
        after_space = {  # The number of each sound that opens one of espeak's words -> where that word starts.
            number: index - phonemes[before:index][::-1].index(" ")
            for number, (before, index) in enumerate(pairwise(sounds), 1)
            if " " in phonemes[before:index]
        }
        starts, error = [0], 0
        for counted in accumulate(alone[:-1]):
            estimate = counted + error
            near = [estimate + step for step in (0, -1, 1) if after_space.get(estimate + step, 0) > starts[-1]]
            number = near[0] if near else estimate
            error = number - counted
            inside = sounds[number] if 0 <= number < len(sounds) else len(phonemes)
            starts.append(max(starts[-1], after_space.get(number, inside)))
        return phonemes, [*starts, len(phonemes)]

    def _phonemes(self, text: str) -> list[str]:
        sentences = self._espeak.phonemize(self._language, text)
        return list(" ".join("".join(sentence) for sentence in sentences).strip())
