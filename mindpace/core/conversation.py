"""A call's items in order, and what the caller heard of each reply."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from mindpace.core.record import Milestones
from mindpace.core.tools import ToolCall
from mindpace.errors import ProtocolError

Role = Literal["system", "user", "assistant", "tool"]

MAX_ITEMS = 1000
MAX_CHARACTERS = 1_000_000
SILENCE = "(silence)"  # What the model reads for a spoken turn that holds no words.
NO_RESULT = "(no result yet)"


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
    call: ToolCall | None = None
    """Makes an assistant's item a function call."""
    answers: str | None = None
    """The id of the call that a tool's item is the result of."""

    @property
    def characters(self) -> int:
        return len(self.call.arguments if self.call else self.text or "")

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
        return {"id": self.id, "object": "realtime.item", "status": self.status, **self._body()}

    def _body(self) -> dict[str, Any]:
        if self.call:
            arguments = "" if self.status == "in_progress" else self.call.arguments
            return {"type": "function_call", "call_id": self.call.id, "name": self.call.name, "arguments": arguments}
        if self.role == "tool":
            return {"type": "function_call_output", "call_id": self.answers, "output": self.text}
        side = "output" if self.role == "assistant" else "input"
        kind, key = ("audio", "transcript") if self.spoken else ("text", "text")
        content = [] if self.status == "in_progress" and not self.text else [{"type": f"{side}_{kind}", key: self.text}]
        return {"type": "message", "role": self.role, "content": content}


def check_pairing(item: Item, others: Sequence[Item], param: str) -> None:
    """A call has an id of its own, and one result at most."""
    calls = {other.call.id for other in others if other.call}
    if item.call and item.call.id in calls:
        raise ProtocolError("duplicate_tool_call_id", f"There already is a call {item.call.id!r}.", param)
    if item.role == "tool" and item.answers not in calls:
        raise ProtocolError("invalid_tool_call_id", f"There is no call {item.answers!r} for this output.", param)
    if item.role == "tool" and any(other.answers == item.answers for other in others):
        raise ProtocolError("duplicate_tool_call_output", f"Call {item.answers!r} already has its output.", param)


def messages(items: Sequence[Item]) -> tuple[Message, ...]:
    """A reply of which nothing was heard is left out, and so is speech that has no transcript.

    Each call is followed at once by its result, or by word that there is none. A result without a call is left out.
    """
    kept = _late_calls_moved([item for item in items if _is_read(item)])
    results = {item.answers: item for item in kept if item.role == "tool"}
    # Sound takes four times the tokens of its words, so the model hears only what it has not yet answered.
    answered = max((index for index, item in enumerate(kept) if item.role == "assistant"), default=-1)
    history = []
    for index, item in enumerate(kept):
        if item.call:
            # One id for both: they are forgotten together, and remembered again when a result comes.
            result = results.get(item.call.id) or Item(item.id, "tool", NO_RESULT)
            history.append(Message(result.id, "assistant", "", call=item.call))
            history.append(Message(result.id, "tool", result.text or "", call=item.call))
        elif item.role != "tool":
            sound = (item.frames, item.audio) if index > answered else ()
            history.append(Message(item.id, item.role, (item.text or "").strip() or SILENCE, *sound))
    return tuple(history)


def without_repeats(calls: Sequence[ToolCall], history: Sequence[Message]) -> tuple[ToolCall, ...]:
    """Asked "did that work?", a small model may make the call again that still waits for its result."""
    waiting = {(each.call.name, each.call.arguments) for each in history if each.call and each.text == NO_RESULT}
    return tuple(call for call in calls if (call.name, call.arguments) not in waiting)


def _is_read(item: Item) -> bool:
    return item.text is not None and bool(item.text.strip() or item.call or item.role in ("user", "tool"))


def _late_calls_moved(items: list[Item]) -> list[Item]:
    """A call goes after the last reply that was given without its result, so that the result still reads as news."""
    places = {item: float(index) for index, item in enumerate(items)}
    calls = {item.call.id: item for item in items if item.call}
    last_reply = -1.0
    for item in items:
        if item.role == "assistant" and not item.call:
            last_reply = places[item]
        elif item.answers in calls:
            places[calls[item.answers]] = max(places[calls[item.answers]], last_reply + 0.5)
    return sorted(items, key=places.__getitem__)


class Conversation:
    def __init__(self) -> None:
        self.id = new_id("conv")
        self.items: list[Item] = []

    def add(self, item: Item, after: str | None = None) -> None:
        """Insert after the item with that id; `root` means first, and None last."""
        if any(other.id == item.id for other in self.items):
            raise ProtocolError("item_create_duplicate_item_id", f"Item {item.id!r} already exists.", "item.id")
        check_pairing(item, self.items, "item.call_id")
        if after is None:
            index = len(self.items)
        else:
            index = 0 if after == "root" else self.items.index(self.get(after, "create", "previous_item_id")) + 1
        characters = sum(other.characters for other in (*self.items, item))
        while len(self.items) == MAX_ITEMS or characters > MAX_CHARACTERS:  # The model has long forgotten the oldest.
            characters -= self.items.pop(0).characters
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
