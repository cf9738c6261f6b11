"""The server's settings: defaults < TOML file < environment < flags."""

import ipaddress
import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, SecretStr, ValidationError, field_validator, model_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, NoDecode, SettingsConfigDict

from mindpace.articulation.choice import DEFAULT_VOICE
from mindpace.core.settings import Text
from mindpace.core.thinking import Mode
from mindpace.errors import MindpaceError
from mindpace.formulation.checkpoint import DEFAULT_MODEL
from mindpace.formulation.choices import Audio, Precision

INSTRUCTIONS = (
    "You are mindpace, a helpful voice assistant. "
    "Your words are spoken aloud, so answer briefly, in one or two plain sentences."
)


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, 4)  # Memory bandwidth limits these models long before more cores help.


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Config(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="MINDPACE_", env_ignore_empty=True, extra="forbid", frozen=True)

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    api_key: SecretStr | None = Field(None, min_length=1)
    metrics_key: SecretStr | None = Field(None, min_length=1)
    allow_origin: Annotated[list[str], NoDecode] = []
    tls_cert: Path | None = None
    tls_key: Path | None = None
    model: str = Field(DEFAULT_MODEL, min_length=1)
    precision: Precision | None = None
    think: Mode | None = None
    thought_tokens: int = Field(256, ge=1)
    hear: bool | None = None
    detect: Path | None = None
    llm_url: str | None = Field(None, pattern=r"^https?://[^/\s]")
    llm_model: str | None = None
    llm_key: SecretStr | None = None
    llm_audio: Audio = "words"
    llm_speculate: bool = False
    recogniser: str = Field("onnx-community/moonshine-base-ONNX", min_length=1)
    voice: str = Field(DEFAULT_VOICE, min_length=1)
    device: str = "cpu"
    instructions: Text = INSTRUCTIONS
    turn_log: Path | None = None
    log_words: bool = False
    mqtt: SecretStr | None = None
    mqtt_user: str | None = None
    mqtt_password: SecretStr | None = None
    mqtt_ca: Path | None = None
    mqtt_words: bool = False
    history_tokens: int = Field(1200, ge=64)
    stall_seconds: float = Field(10, gt=0, allow_inf_nan=False)
    idle_seconds: float = Field(600, gt=0, allow_inf_nan=False)
    drain_seconds: float = Field(25, ge=0, allow_inf_nan=False)
    max_calls: int = Field(8, ge=1)
    threads: int = Field(default_factory=usable_cores, ge=1, le=256)

    @field_validator("allow_origin", mode="before")
    @classmethod
    def _split_origins(cls, origins: object) -> object:
        return origins.split(",") if isinstance(origins, str) else origins

    @field_validator("allow_origin")
    @classmethod
    def _as_browsers_send_them(cls, origins: list[str]) -> list[str]:
        origins = [origin.strip().lower().rstrip("/") for origin in origins]
        for origin in origins:
            if origin.count("/") != 2 or "://" not in origin:
                raise ValueError(f"{origin!r} is not an origin like https://app.example.com")
        return origins

    @property
    def sends_audio(self) -> bool:
        return self.llm_audio == "input_audio" and self.hear is not False

    def without_llm_server(self) -> Self:
        """Settings that load the same models on this machine, and call no other."""
        has_ears = self.llm_url is None or self.llm_audio == "prompt_embeds"
        return self.model_copy(update={"llm_url": None, "hear": self.hear if has_ears else False})

    @model_validator(mode="after")
    def _heard_somehow(self) -> Self:
        if self.hear and self.llm_url and self.llm_audio == "words":
            raise ValueError("--hear with --llm-url needs llm_audio to be input_audio or prompt_embeds")
        return self

    @model_validator(mode="after")
    def _guarded(self) -> Self:
        if self.api_key is None and not is_loopback(self.host):
            raise ValueError(f"listening on {self.host!r}, beyond loopback, needs --api-key or MINDPACE_API_KEY")
        if self.tls_key and not self.tls_cert:
            raise ValueError("--tls-key needs --tls-cert")
        return self


def load_config(file: Path | None = None, **flags: Any) -> Config:
    """Flags that are None were not given."""
    given = {name: value for name, value in flags.items() if value is not None}
    try:
        return Config(**{**(_read(file) if file else {}), **EnvSettingsSource(Config)(), **given})
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        name = ".".join(map(str, first["loc"]))
        if first["type"] == "extra_forbidden":
            raise MindpaceError(f"{file}: unknown setting {name!r}; use {', '.join(Config.model_fields)}") from error
        reason = first["msg"].removeprefix("Value error, ")
        raise MindpaceError(f"setting {name}: {reason}" if name else reason) from error


def _read(file: Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(file.expanduser().read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise MindpaceError(f"cannot read {file}: {error.strerror}") from error
    except ValueError as error:
        raise MindpaceError(f"{file} is not TOML in UTF-8: {error}") from error
    # A leading underscore would name one of pydantic-settings' own options.
    settings = {key.lower().replace("-", "_").lstrip("_"): value for key, value in table.items()}
    if len(settings) < len(table):
        raise MindpaceError(f"{file} gives one setting twice, in different spellings")
    return settings
