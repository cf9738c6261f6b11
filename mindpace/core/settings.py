"""A call's settings, in the protocol's shape."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, field_validator, model_validator

from mindpace.core.clock import samples
from mindpace.core.thinking import Mode
from mindpace.core.tools import Offer, ToolName, Tools
from mindpace.core.turns import Rules

MAX_TEXT = 32_000

Name = Annotated[str, Field(max_length=200)]
Text = Annotated[str, Field(max_length=MAX_TEXT)]
Modalities = Annotated[list[Literal["audio", "text"]], Field(min_length=1, max_length=1)]
TokenLimit = Annotated[int, Field(ge=1, le=4096)] | Literal["inf"]
VoiceName = Annotated[Name, BeforeValidator(lambda voice: voice.get("id") if isinstance(voice, dict) else voice)]

# Milliseconds of silence that end a turn, from surely complete to surely not.
WAITS = {"high": (100, 800), "medium": (200, 1300), "auto": (200, 1300), "low": (400, 2500)}


class Lenient(BaseModel):
    """Stock clients send fields that mean nothing here, and some hang up at any error. So those are ignored."""

    model_config = ConfigDict(extra="ignore", frozen=True, allow_inf_nan=False)


class Format(Lenient):
    type: Literal["audio/pcm", "audio/pcmu", "audio/pcma"] = "audio/pcm"
    rate: int | None = Field(None, exclude_if=lambda rate: rate is None)

    @model_validator(mode="after")
    def _fixed_rate(self) -> Self:
        if self.rate not in (None, self.hertz):
            raise ValueError(f"{self.type} has a rate of {self.hertz}, not {self.rate}")
        object.__setattr__(self, "rate", self.hertz if self.type == "audio/pcm" else None)
        return self

    @property
    def hertz(self) -> int:
        return 24_000 if self.type == "audio/pcm" else 8_000


class Detection(Lenient):
    create_response: bool = True
    interrupt_response: bool = True


class ServerVad(Detection):
    type: Literal["server_vad"] = "server_vad"
    threshold: float = Field(0.5, ge=0, le=1)
    prefix_padding_ms: int = Field(300, ge=0, le=5_000)
    silence_duration_ms: int = Field(500, ge=0, le=10_000)
    idle_timeout_ms: int | None = Field(None, ge=500, le=3_600_000)


class SemanticVad(Detection):
    type: Literal["semantic_vad"] = "semantic_vad"
    eagerness: Literal["low", "medium", "high", "auto"] = "auto"


class Transcription(Lenient):
    model: Name = "default"


class Input(Lenient):
    format: Format = Format()
    transcription: Transcription | None = Transcription()
    turn_detection: Annotated[ServerVad | SemanticVad, Field(discriminator="type")] | None = SemanticVad()

    @property
    def detector(self) -> ServerVad:
        """The speech detector's settings, which only `server_vad` can change."""
        return self.turn_detection if isinstance(self.turn_detection, ServerVad) else ServerVad()

    def rules(self) -> Rules:
        match self.turn_detection:
            case ServerVad() as vad:
                wait = max(1, samples(vad.silence_duration_ms))
                idle = None if vad.idle_timeout_ms is None else samples(vad.idle_timeout_ms)
                return Rules(wait, wait, interrupts=vad.interrupt_response, idle_timeout=idle)
            case SemanticVad() as vad:
                shortest, longest = map(samples, WAITS[vad.eagerness])
                return Rules(shortest, longest, interrupts=vad.interrupt_response)
        return Rules(1, 1, automatic=False)


class Output(Lenient):
    format: Format = Format()
    voice: VoiceName = "default"
    speed: float = Field(1.0, ge=0.25, le=1.5)


class Audio(Lenient):
    input: Input = Input()
    output: Output = Output()


class Extras(Lenient):
    """What mindpace adds to the protocol."""

    think: Mode = "off"
    thoughts: bool = False
    """Whether the client gets to read them."""
    detection: bool = False
    """Whether the client gets a detector's verdict on each turn."""


class NamedTool(Lenient):
    type: Literal["function"] = "function"
    name: ToolName


class Settings(Lenient):
    type: Literal["realtime"] = "realtime"
    model: Name
    instructions: Text
    output_modalities: Modalities = Field(["audio"])
    max_output_tokens: TokenLimit = "inf"
    audio: Audio = Audio()
    tools: Tools = []
    tool_choice: Literal["auto", "none", "required"] | NamedTool = "auto"
    mindpace: Extras = Extras()

    @field_validator("tool_choice")
    @classmethod
    def _is_on_offer(cls, choice: str | NamedTool, fields: ValidationInfo) -> str | NamedTool:
        if isinstance(choice, NamedTool) and all(tool.name != choice.name for tool in fields.data.get("tools", ())):
            raise ValueError(f"there is no tool named {choice.name!r}")
        return choice

    @property
    def offer(self) -> Offer:
        """Every tool stays on offer when one is named, so that the prompt stays the same, and in the cache."""
        match self.tool_choice:
            case "none":
                return Offer()
            case "required":
                return Offer(tuple(self.tools), tuple(tool.name for tool in self.tools))
            case NamedTool(name=name):
                return Offer(tuple(self.tools), (name,))
        return Offer(tuple(self.tools))

    def updated(self, changes: dict[str, Any]) -> "Settings":
        """Omitted fields keep their values."""
        return Settings.model_validate(_merge(self.model_dump(), changes))


_NULLABLE = {"transcription", "turn_detection", "idle_timeout_ms"}


def _merge(old: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(old)
    for key, new in changes.items():
        if isinstance(new, dict) and isinstance(before := old.get(key) or {}, dict):
            same_kind = new.get("type") in (None, before.get("type"))
            merged[key] = _merge(before if same_kind else {}, new)
        elif new is not None or key in _NULLABLE:
            merged[key] = new
    return merged
