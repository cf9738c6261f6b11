"""Lets a reply's audio out in real time. All values are in samples of that audio, the clock included."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Pacer:
    lead: int
    """How far ahead of its loudspeaker the client is kept."""
    sent: int = 0
    dry_at: int = 0
    """When the client will have played all that it has."""
    flowing: bool = False
    """False before the first audio and after a pause, when silence is no stall."""
    longest_stall: int = 0

    def buffered(self, now: int) -> int:
        return max(0, self.dry_at - now)

    def played(self, now: int) -> int:
        return self.sent - self.buffered(now)

    def allowance(self, now: int) -> int:
        return max(0, self.lead - self.buffered(now))

    def send(self, count: int, now: int) -> "Pacer":
        stall = max(self.longest_stall, now - self.dry_at if self.flowing else 0)
        return Pacer(self.lead, self.sent + count, max(self.dry_at, now) + count, True, stall)

    def pause(self) -> "Pacer":
        return replace(self, flowing=False)
