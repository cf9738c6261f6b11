"""Holds a reply's audio on the server, and lets it out in real time."""

import math
from collections import deque
from itertools import takewhile

import numpy as np

from mindpace.audio import Samples
from mindpace.core.conversation import TimedWord
from mindpace.core.pacer import Pacer
from mindpace.runtime.speaker import Spoken

LEAD_SECONDS = 0.1
ANSWER_EARLY, ANSWER_LATE = 0.8, 1.5  # Seconds around the last word of a question in which people answer it.


class Playout:
    def __init__(self, rate: int) -> None:
        self._rate = rate
        self._pacer = Pacer(lead=round(LEAD_SECONDS * rate))
        self._audio = np.zeros(0, np.float32)
        self._words: deque[TimedWord] = deque()
        self._paused = False
        self._asked_at = -math.inf
        self._word_so_far = self._audio  # What has been sent of the word that is sounding.
        self.repeated = 0.0
        """Seconds sent twice. Later words sound that much later than the voice planned."""

    @property
    def empty(self) -> bool:
        return not len(self._audio)

    @property
    def sent(self) -> float:
        return self._pacer.sent / self._rate

    @property
    def longest_stall(self) -> float:
        return self._pacer.longest_stall / self._rate

    @property
    def asking(self) -> bool:
        """Whether the reply has just asked a question, or is about to finish one."""
        soon = takewhile(lambda word: word.start + self.repeated < self.sent + ANSWER_EARLY, self._words)
        return self.sent - self._asked_at < ANSWER_LATE or any("?" in word.text for word in soon)

    def played(self, now: float) -> float:
        return self._pacer.played(round(now * self._rate)) / self._rate

    def add(self, spoken: Spoken) -> None:
        self._audio = np.concatenate([self._audio, spoken.audio])
        self._words += spoken.words

    def pause(self) -> None:
        self._paused = True
        self._pacer = self._pacer.pause()

    def resume(self) -> None:
        """Go on from the start of the word that the pause cut."""
        if self._paused and not self.empty:
            self._audio = np.concatenate([self._word_so_far, self._audio])
            self.repeated += len(self._word_so_far) / self._rate
            self._word_so_far = self._audio[:0]
        self._paused = False

    def take(self, now: float, *, last: bool) -> tuple[Samples, list[TimedWord]]:
        """The audio that is due, and the words that start in it. `last` says that no more will be added."""
        clock = round(now * self._rate)
        count = 0 if self._paused else min(self._pacer.allowance(clock), len(self._audio))
        audio, self._audio = self._audio[:count], self._audio[count:]
        if count:
            self._pacer = self._pacer.send(count, clock)
        words = []
        while self._words and (self._words[0].start + self.repeated < self.sent or (last and self.empty)):
            word = self._words.popleft()
            words.append(TimedWord(word.text, word.start + self.repeated, word.end + self.repeated))
            self._asked_at = words[-1].end if "?" in word.text else self._asked_at
        self._word_so_far = np.concatenate([self._word_so_far, audio])
        if words:
            sent_of_word = max(0, round((self.sent - words[-1].start) * self._rate))
            self._word_so_far = self._word_so_far[len(self._word_so_far) - sent_of_word :]
        return audio, words
