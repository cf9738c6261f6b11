"""What is known about one turn, once it is over."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from mindpace.core.thinking import Mode

Status = Literal["completed", "cancelled", "incomplete", "failed"]
Source = Literal["speech", "request"]
Verdict = Literal["fake", "no audible sign of synthesis", "cannot tell"]

STAGES = ("detect", "recognise", "prefill", "generate", "synthesise")


@dataclass(frozen=True)
class Milestones:
    """Moments on the way to a reply's first sound, in seconds on one monotonic clock."""

    start: float
    """The caller's last voiced sample, or else the client's request."""
    source: Source = "request"
    reached: dict[str, float] = field(default_factory=dict)
    """When each stage ended."""

    def stages_ms(self, later: dict[str, float], first_packet: float) -> dict[str, float]:
        """How the time until `first_packet` was spent. Work done before the caller finished costs nothing."""
        ends = {**self.reached, **later, "wait": first_packet}
        stages, done = {}, self.start
        for name in (*STAGES, "wait"):
            end = min(max(ends.get(name, done), done), first_packet)
            stages[name], done = round((end - done) * 1000, 1), end
        return stages


class BeforeSound(BaseModel, frozen=True):
    """What had been written when a reply's first sound was ready."""

    thought_tokens: int
    foreseen_tokens: int = 0
    """Those of the thought tokens that thinking ahead had written already."""
    reply_tokens: int
    phrase_ms: float


class Detection(BaseModel, frozen=True):
    """What a detector of fake voices made of some speech."""

    verdict: Verdict
    score: float | None = None
    """The calibrated chance that it is fake."""
    cues: tuple[str, ...] = ()


class TurnRecord(BaseModel):
    """One line of the turn log. A reader of version 1 must keep working: add fields, or raise the version."""

    version: Literal[1] = 1
    time: datetime
    call_id: str
    response_id: str
    turn: int
    source: Source
    status: Status
    reason: str | None = None
    first_packet_ms: float | None
    stages_ms: dict[str, float]
    longest_stall_ms: float
    audio_ms: float
    input_tokens: int
    output_tokens: int
    think: Mode = "off"
    thought_tokens: int = 0
    """These are among the output tokens."""
    before_sound: BeforeSound | None = None
    calls: list[str] = []
    """The names of the tools that were called."""
    detection: Detection | None = None
    transcript: str | None = None
    reply: str | None = None
