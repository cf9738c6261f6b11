"""What a case puts to a server, and the settings that all cases of a run share."""

import hashlib
import math
from dataclasses import dataclass, field, replace
from typing import Literal, get_args

import numpy as np

from mindpace.audio import Samples
from mindpace.audio.levels import voiced_span
from mindpace.benchmarks.cases import RATE
from mindpace.benchmarks.latency.calls import INSTRUCTIONS as BRIEF_INSTRUCTIONS
from mindpace.benchmarks.room import Echo
from mindpace.clients.realtime import Call, Eagerness
from mindpace.errors import MindpaceError

Kind = Literal["interruption", "backchannel", "noise", "echo", "echo-interruption", "hesitation", "one-word", "silence"]
Source = Literal["built-in", "recorded", "own"]

KINDS: tuple[Kind, ...] = get_args(Kind)
INTERRUPTING: tuple[Kind, ...] = ("interruption", "echo-interruption")
ECHOING: tuple[Kind, ...] = ("echo", "echo-interruption")
OVER_A_REPLY: tuple[Kind, ...] = (*INTERRUPTING, "backchannel", "noise", "echo")
SPOKEN: tuple[Kind, ...] = (*INTERRUPTING, "backchannel", "hesitation", "one-word")

INSTRUCTIONS = "You are a helpful voice assistant."
LONG_PROMPT = "Tell me a long story about a lighthouse keeper."
MARGIN_SECONDS = 0.05  # Kept before a clip's speech, so that the cut takes nothing from a soft first sound.


@dataclass(frozen=True)
class Scenario:
    """Times are in seconds."""

    name: str
    kind: Kind
    source: Source
    samples: Samples = field(default_factory=lambda: np.zeros(0, np.float32), repr=False)
    """What the caller says or the room adds, at `RATE`."""
    onset: float = 0.0
    end: float = 0.0
    text: str = ""
    prompt: str = LONG_PROMPT
    """The typed turn that starts a reply, for the kinds that need one."""
    after: float = 1.0
    """How long that reply plays before the clip."""
    echo: Echo | None = None

    def sounding(self, samples: Samples) -> "Scenario":
        return replace(self, samples=samples, onset=0.0, end=len(samples) / RATE)

    def saying(self, samples: Samples) -> "Scenario":
        """Without the clip's leading silence, so that `after` places the speech."""
        span = voiced_span(samples, RATE)
        if span is None:
            raise MindpaceError("it holds no speech")
        cut = max(0, span[0] - round(MARGIN_SECONDS * RATE))
        return replace(self, samples=samples[cut:], onset=(span[0] - cut) / RATE, end=(span[1] - cut) / RATE)

    def amplified(self, gain: float) -> "Scenario":
        return replace(self, samples=np.clip(self.samples * np.float32(gain), -1, 1))

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(repr(self).encode() + self.samples.tobytes()).hexdigest()[:12]


@dataclass(frozen=True)
class BargeInSettings:
    """Results under different settings cannot be pooled. Times are in seconds."""

    eagerness: Eagerness | None = None
    instructions: str | None = None
    seed: int = 0
    timeout: float = 5.0
    """The wait for an answer."""
    watch: float = 2.0
    """The time that a server has to react to a sound over its reply."""

    def __post_init__(self) -> None:
        if not 0 < self.timeout < math.inf:
            raise MindpaceError(f"--timeout must be a number above zero, not {self.timeout}")
        if self.seed < 0:
            raise MindpaceError(f"--seed must be 0 or more, not {self.seed}")

    def instructions_for(self, kind: Kind | None) -> str:
        """Brief where no long reply is needed: a server that speaks by sentences is mute while it writes a list."""
        return self.instructions or (INSTRUCTIONS if kind is None or kind in OVER_A_REPLY else BRIEF_INSTRUCTIONS)

    async def configure(self, call: Call, kind: Kind | None = None) -> None:
        await call.configure(instructions=self.instructions_for(kind), eagerness=self.eagerness)


def as_kind(name: str) -> Kind:
    spelled = "-".join(name.lower().replace("_", " ").split())
    for kind in KINDS:
        if kind == spelled:
            return kind
    raise MindpaceError(f"{name!r} is not a kind of case; use {', '.join(KINDS)}")
