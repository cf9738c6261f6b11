"""A call's items in order, and what the caller heard of each reply."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from mindpace.core.record import Milestones
from mindpace.core.tools import ToolCall
from mindpace.errors import ProtocolError

Role = Literal["system", "user", "assistant", "tool"]

MAX_ITEMS = 1000
SILENCE = "(silence)"  # What the model reads for a spoken turn that holds no words.


def new_id(kind: str) -> str:
    return f"{kind}_{secrets.token_hex(10)}"


@dataclass(frozen=True, eq=False)
class Frame:
    """80 ms of sound, which the language model reads in the place of a token. It equals only itself."""

    vector: Any


Token = int | Frame


@dataclass(frozen=True)
class Message:
    """An item as the language model reads it."""

    id: str
    role: Role
    text: str
    frames: tuple[Frame, ...] = ()
    audio: bytes | None = None
    """A WAV file of the turn, for a remote model that listens for itself."""
    call: ToolCall | None = None
    """The call that the assistant makes, or that a tool answers."""


@dataclass(frozen=True)
class TimedWord:
    """A word as written, with its leading space, and when it sounds: in seconds from the start of the reply."""

    text: str
    start: float
    end: float


@dataclass(eq=False)
class Item:
    id: str
    role: Role
    text: str | None
    """None while spoken words wait for their transcript."""
    spoken: bool = False
    status: Literal["in_progress", "completed", "incomplete"] = "completed"
    words: list[TimedWord] = field(default_factory=list)
    seconds: float = 0
    """How much of a reply's audio the client has."""
    milestones: Milestones | None = None
    """When a spoken turn ended and was recognised, until it is answered."""
    frames: tuple[Frame, ...] = ()
    audio: bytes | None = None
    """The sound of a spoken turn, as in `Message`."""

    def keep_heard(self, seconds: float) -> None:
        """Keep the words that were more than half spoken by then."""
        self.text = "".join(word.text for word in self.words if (word.start + word.end) / 2 < seconds)

    def repeat_last_word(self, seconds: float) -> None:
        """The last word starts again after so much of it. Unless most of it was heard, only the new try counts."""
        if self.words and seconds < ((word := self.words[-1]).end - word.start) / 2:
            self.words[-1] = TimedWord(word.text, word.start + seconds, word.end + seconds)

    def truncate(self, seconds: float) -> None:
        """The client says how much it played. It cannot have played more than it has."""
        if self.words and (seconds < self.seconds or self.status == "incomplete"):
            self.seconds = min(seconds, self.seconds)
            self.keep_heard(self.seconds)

    def as_json(self) -> dict[str, Any]:
        side = "output" if self.role == "assistant" else "input"
        kind, key = ("audio", "transcript") if self.spoken else ("text", "text")
        content = [] if self.status == "in_progress" and not self.text else [{"type": f"{side}_{kind}", key: self.text}]
        return {
            "id": self.id,
            "object": "realtime.item",
            "type": "message",
            "role": self.role,
            "status": self.status,
            "content": content,
        }


def messages(items: Iterable[Item]) -> tuple[Message, ...]:
    """A reply of which nothing was heard is left out, and so is speech that has no transcript."""
    texts = [(item, item.text.strip()) for item in items if item.text is not None]
    kept = [(item, text or SILENCE) for item, text in texts if text or item.role == "user"]
    # Sound takes four times the tokens of its words, so the model hears only what it has not yet answered.
    answered = max((index for index, (item, _) in enumerate(kept) if item.role == "assistant"), default=-1)
    return tuple(
        Message(item.id, item.role, text, *((item.frames, item.audio) if index > answered else ()))
        for index, (item, text) in enumerate(kept)
    )


class Conversation:
    def __init__(self) -> None:
        self.id = new_id("conv")
        self.items: list[Item] = []

    def add(self, item: Item, after: str | None = None) -> None:
        """Insert after the item with that id; `root` means first, and None last."""
        if any(other.id == item.id for other in self.items):
            raise ProtocolError("item_create_duplicate_item_id", f"Item {item.id!r} already exists.", "item.id")
        if after is None:
            index = len(self.items)
        else:
            index = 0 if after == "root" else self.items.index(self.get(after, "create", "previous_item_id")) + 1
        if len(self.items) == MAX_ITEMS:  # The model has long forgotten the oldest.
            del self.items[0]
            index = max(0, index - 1)
        self.items.insert(index, item)

    def get(self, item_id: str, action: str, param: str = "item_id") -> Item:
        for item in self.items:
            if item.id == item_id:
                return item
        raise ProtocolError(f"item_{action}_invalid_item_id", f"There is no item {item_id!r}.", param)

    def id_before(self, item: Item) -> str | None:
        pairs = zip(self.items, self.items[1:], strict=False)
        return next((before.id for before, after in pairs if after is item), None)
