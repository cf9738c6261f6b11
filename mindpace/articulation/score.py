"""A sentence's score: its phonemes, each with the duration, pitch and energy at which it is to be said."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mindpace.articulation.timing import FRAME, POINT, POINTS, RATE, place_steps

NOTE = np.dtype([("phoneme", "i8"), ("duration", "f4"), ("pitch", "f4"), ("energy", "f4"), ("shift", "f4")])
"""The units are the network's. Durations are whole samples."""

GLIDE = 4  # The phonemes over which a step in pitch between two phrases falls to a third.


class Score:
    """It grows at one end and is sounded at the other, and keeps only what can still shape a sound.

    Notes are settled or tentative. Tentative ones, of the next word, only colour those before them.
    """

    def __init__(self, past_notes: int, past_frames: int) -> None:
        """So many notes and frames are kept before the oldest that is still in use."""
        self._past_notes, self._past_frames = past_notes, past_frames
        self.settled = np.zeros(0, NOTE)
        self._tentative = np.zeros(0, NOTE)
        self.length = 0  # Samples, up to the end of the settled notes.
        self.sounded = 0  # frames
        self._origin = 0  # The sample at which the first kept note starts.
        self._pitch = self._phase = np.zeros((0, POINTS), np.float32)  # Of the last frames that were sounded.

    @property
    def ready(self) -> int:
        """The frames that can be sounded now."""
        return self.length // FRAME - self.sounded

    def extend(self, notes: NDArray[np.void], context: int, count: int) -> None:
        """`notes` are the last `context` settled ones planned anew, then `count` to settle, then tentative ones."""
        new = notes[context:].copy()
        if context:
            step = self.settled["pitch"][-1] - notes["pitch"][context - 1]
            new["pitch"] += step * np.exp(-np.arange(1, len(new) + 1) / GLIDE)
        self.settled, self._tentative = np.concatenate([self.settled, new[:count]]), new[count:]
        self.length += int(new["duration"][:count].sum(dtype=np.float64))

    def finish(self) -> None:
        """The last note, a silence, is held to the end of its frame."""
        self.settled["duration"][-1] += -self.length % FRAME
        self.length += -self.length % FRAME

    def sound(self, frames: int) -> dict[str, NDArray[Any]]:
        """The acoustic network's input for the next frames, and for those before them that it looks back on."""
        notes = np.concatenate([self.settled, self._tentative])
        ends = self._origin + np.cumsum(notes["duration"], dtype=np.float64)
        points = self.sounded * FRAME + np.arange(frames * POINTS) * POINT
        pitch = np.interp(points, ends - notes["duration"] / 2, notes["pitch"])
        turns = np.cumsum(2 * np.pi * 2**pitch * POINT / RATE)
        phase = (turns + (self._phase[-1, -1] if self.sounded else 0)) % (2 * np.pi)
        pitch, phase = (
            np.concatenate([past, new.reshape(frames, POINTS)], dtype=np.float32)
            for past, new in ((self._pitch, pitch), (self._phase, phase))
        )
        start = (self.sounded - len(self._pitch)) * FRAME
        owners, places = place_steps(notes["duration"], start - self._origin, len(pitch))
        near = notes[: owners[-1, -1] + 1 + self._past_notes]

        self.sounded += frames
        self._pitch, self._phase = pitch[-self._past_frames :], phase[-self._past_frames :]
        if (spent := int(owners[-len(self._pitch), 0]) - self._past_notes) > 0:
            self.settled, self._origin = self.settled[spent:], int(ends[spent - 1])
        by_note = {"phonemes": "phoneme", "durations": "duration", "energy": "energy", "shift": "shift"}
        by_frame: dict[str, NDArray[Any]] = {"owners": owners, "places": places, "pitch": pitch, "phase": phase}
        return {name: np.ascontiguousarray(near[field]) for name, field in by_note.items()} | by_frame
