"""The settings that every recipe has, and how `--set` changes them."""

import json
import os
from collections.abc import Sequence
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from mindpace.errors import MindpaceError

Size = Literal["tiny", "cpu", "paper"]
NAMES = ("paced", "direct", "two-cores")  # These mean the same wherever a file has their name.
Decay = Annotated[float, Field(ge=0, lt=1)]


def _without_credentials(address: str) -> str:
    if "://" in address and "@" in address:
        raise ValueError("run.json would keep the credentials in this address, so give them in the environment")
    return address


def _anchored(name: str) -> str:
    """So that a run can be resumed from any directory."""
    return os.path.realpath(name) if name not in NAMES and os.path.exists(name) else name  # noqa: PTH110


Url = Annotated[str, Field(pattern=r"^$|^https?://[^/\s]"), AfterValidator(_without_credentials)]
Location = Annotated[str, AfterValidator(_without_credentials), AfterValidator(_anchored)]
"""A name, an address or a path."""


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class LoopSettings(Section):
    steps: int = Field(ge=1)
    batch_size: int = Field(16, ge=1)
    """Examples in a step, over all processes."""
    micro_batch_size: int | None = Field(None, ge=1)
    """Examples in a forward pass. It bounds memory and leaves the gradient as it is."""
    learning_rate: float = Field(1e-3, gt=0)
    warmup: float = Field(0.05, ge=0, le=1)
    """The share of the steps over which the rate rises. It then falls on a cosine."""
    final_rate: float = Field(0, ge=0, le=1)
    """Where it ends, as a share of `learning_rate`."""
    weight_decay: float = Field(0.01, ge=0)
    betas: tuple[Decay, Decay] = (0.9, 0.999)
    clip: float = Field(1.0, gt=0)
    precision: Literal["no", "bf16"] = "no"
    log_every: int = Field(10, ge=1)
    checkpoint_every: int = Field(200, ge=1)
    threads: int | None = Field(None, ge=1, le=256)
    trackers: Sequence[str] = ()


Settings = TypeVar("Settings", bound=LoopSettings)


def changed(settings: Settings, assignments: Sequence[str]) -> Settings:
    """Each assignment is `key=value`. A dotted key reaches into a group, and a value is JSON or else plain text."""
    values = settings.model_dump(mode="json")
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise MindpaceError(f"--set takes key=value, not {assignment!r}")
        *groups, name = key.replace("-", "_").split(".")
        group: Any = values
        for outer in groups:
            group = group.get(outer) if isinstance(group, dict) else None
        if not isinstance(group, dict) or name not in group:
            raise MindpaceError(f"unknown setting {key!r}; use {', '.join(flattened(values))}")
        group[name] = _parse(text, like=group[name])
    return validated(type(settings), values)


def validated(kind: type[Settings], values: object) -> Settings:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        name, reason = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
        raise MindpaceError(f"setting {name}: {reason}" if name else reason) from error


def flattened(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested values under the dotted keys that `--set` takes."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def _parse(text: str, like: object) -> object:
    if isinstance(like, str):
        return text
    if isinstance(like, list) and not text.startswith("["):
        return [item.strip() for item in text.split(",") if item.strip()]
    try:
        return json.loads(text)
    except ValueError:
        return text
