"""One turn's sound, for a model that listens: as frames, or as a file for a remote one."""

import numpy as np

from mindpace.audio import Samples
from mindpace.audio.files import wav_bytes
from mindpace.audio.levels import voiced_span
from mindpace.core.clock import RATE, samples
from mindpace.core.conversation import Frame
from mindpace.formulation.ears import BLOCK, LONGEST, Impression
from mindpace.runtime.slot import Slot

MARGIN = samples(48)  # Kept after the last voice. The silence that ends the turn then changes no frame.

Heard = tuple[tuple[Frame, ...], bytes | None]
"""As `Message.frames` and `Message.audio`."""


class Recording:
    def __init__(self, slot: Slot) -> None:
        self._slot = slot
        self._impression = slot.brains.ears and Impression(slot.brains.ears)
        self._pieces = [np.zeros(0, np.float32)]
        self._samples = self._end = self._followed = 0
        self._last: tuple[tuple[int, bool], Heard] | None = None
        self.so_far: tuple[Frame, ...] = ()
        """The frames of the whole blocks that `follow` has reached."""

    @classmethod
    def of(cls, slot: Slot, clip: Samples) -> "Recording":
        """Of a clip that came whole."""
        recording = cls(slot)
        recording.append(trimmed(clip))
        recording.note_voice()
        return recording

    def append(self, audio: Samples) -> None:
        if self._samples < LONGEST and (self._impression or self._slot.sends_audio or self._slot.brains.fake_detector):
            self._pieces.append(audio)
        self._samples += len(audio)

    def note_voice(self) -> None:
        self._end = self._samples + MARGIN

    async def follow(self) -> None:
        """While the caller talks: encode the blocks that have become whole."""
        if self._impression and (whole := len(audio := self.audio()) // BLOCK) > self._followed:
            self.so_far = await self._slot.run(self._impression.follow(audio, words=True, ended=False), urgent=False)
            self._followed = whole

    async def heard(self, *, words: bool) -> Heard:
        """As if the turn ended here. Until there is more voice, it gives the very same frames again."""
        if self._last is None or self._last[0] != (self._end, words):
            key, audio = (self._end, words), self.audio()
            frames: tuple[Frame, ...] = ()
            if self._impression and len(audio):
                frames = await self._slot.run(self._impression.follow(audio, words=words, ended=True), urgent=True)
            # A file stands in for the words, so one that lacks the end of the turn would be worse than none.
            sent = self._slot.sends_audio and len(audio) and key[0] <= LONGEST
            self._last = key, (frames, wav_bytes(audio, RATE) if sent else None)
        return self._last[1]

    def audio(self) -> Samples:
        self._pieces = [np.concatenate(self._pieces)]
        return self._pieces[0][: self._end]


def trimmed(clip: Samples) -> Samples:
    """Without the silence around its speech, which the listener would have left out."""
    start, end = voiced_span(clip[: 2 * LONGEST], RATE) or (0, len(clip))
    return clip[max(0, start - MARGIN) : end + MARGIN]
