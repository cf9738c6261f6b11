"""What happened in a call, as the caller met it. Times are seconds since the call began."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from mindpace.audio import Samples
from mindpace.audio.levels import first_audible
from mindpace.clients.events import CallerTranscript, Event, ReplyAudio, ReplyDone

E = TypeVar("E", bound=Event)


@dataclass(frozen=True)
class Sound:
    """Audio that left the loudspeaker without a break."""

    start: float
    samples: Samples
    rate: int
    response_id: str
    item_id: str

    @property
    def end(self) -> float:
        return self.start + len(self.samples) / self.rate

    @cached_property
    def audible_at(self) -> float | None:
        offset = first_audible(self.samples, self.rate)
        return None if offset is None else self.start + offset / self.rate

    @cached_property
    def audible_until(self) -> float | None:
        offset = first_audible(self.samples[::-1], self.rate)
        return None if offset is None else self.end - offset / self.rate


@dataclass
class Timeline:
    """The server's events as they arrived, and its audio as a loudspeaker with no buffer of its own would play it."""

    events: list[tuple[float, Event]] = field(default_factory=list)
    played: list[Sound] = field(default_factory=list)

    @property
    def quiet_at(self) -> float:
        """When the loudspeaker ran, or will run, out of audio."""
        return self.played[-1].end if self.played else 0.0

    def record(self, at: float, event: Event, rate: int) -> None:
        self.events.append((at, event))
        if isinstance(event, ReplyAudio):
            self.played.append(Sound(max(at, self.quiet_at), event.samples, rate, event.response_id, event.item_id))

    def stop_playback(self, at: float) -> None:
        """Drop the audio that had not been played by then."""
        while self.played and self.played[-1].start >= at:
            self.played.pop()
        if self.quiet_at > at:
            last = self.played[-1]
            self.played[-1] = replace(last, samples=last.samples[: int((at - last.start) * last.rate)])

    def since(self, start: float) -> "Timeline":
        return Timeline(
            [(at, event) for at, event in self.events if at >= start],
            [sound for sound in self.played if sound.start >= start],
        )

    def until(self, end: float) -> "Timeline":
        past = Timeline([(at, event) for at, event in self.events if at <= end], list(self.played))
        past.stop_playback(end)
        return past

    def loudspeaker(self, start: int, end: int, rate: int) -> Samples:
        """What was played between two sample positions, at the rate that it was played at."""
        samples = np.zeros(end - start, np.float32)
        for sound in reversed(self.played):
            offset = round(sound.start * rate) - start
            if offset + len(sound.samples) <= 0:
                break
            piece = sound.samples[max(0, -offset) : max(0, len(samples) - offset)]
            samples[max(0, offset) :][: len(piece)] = piece
        return samples

    def of_kind(self, kind: type[E]) -> list[tuple[float, E]]:
        return [(at, event) for at, event in self.events if isinstance(event, kind)]

    def first_heard(self) -> tuple[float, Sound] | None:
        """When the loudspeaker first became audible, and with which sound."""
        return next(((at, sound) for sound in self.played if (at := sound.audible_at) is not None), None)

    def seconds_played(self, until: float) -> float:
        return sum(min(sound.end, until) - sound.start for sound in self.played if sound.start < until)

    def transcript(self) -> str | None:
        """All that the server heard. It may revise an item's transcript; the last one stands."""
        transcripts = {event.item_id or at: event.text for at, event in self.of_kind(CallerTranscript)}
        return " ".join(text.strip() for text in transcripts.values()) if transcripts else None

    def failure(self) -> str | None:
        reasons = [done.reason or "no reason given" for _, done in self.of_kind(ReplyDone) if done.status == "failed"]
        return f"the reply failed: {reasons[0]}" if reasons else None


def in_ms(seconds: float) -> float:
    return round(1000 * seconds, 1)
