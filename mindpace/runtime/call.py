"""The state of one call, which its hearing and its responses share."""

import asyncio
from collections.abc import Awaitable
from dataclasses import dataclass, field

from mindpace.core.conversation import Conversation, Item, messages, new_id
from mindpace.core.settings import Settings
from mindpace.runtime import failures
from mindpace.runtime.echo import EchoCanceller
from mindpace.runtime.examination import Report
from mindpace.runtime.outbox import Outbox
from mindpace.runtime.recording import Recording
from mindpace.runtime.screening import Screening
from mindpace.runtime.slot import Slot

TRANSCRIPTION = "conversation.item.input_audio_transcription"
MAX_TRANSCRIBING = 4
EARLIER_SOUNDS = 3


@dataclass
class Call:
    settings: Settings
    slot: Slot
    id: str = field(default_factory=lambda: new_id("sess"))
    outbox: Outbox = field(default_factory=Outbox)
    conversation: Conversation = field(default_factory=Conversation)
    echo: EchoCanceller = field(default_factory=EchoCanceller)
    transcribing: dict[Item, asyncio.Task[None]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.screening = Screening(self.slot, self._emit_detection)

    def emit_transcription(self, stage: str, item_id: str, **fields: object) -> None:
        if self.settings.audio.input.transcription:
            self.outbox.emit(f"{TRANSCRIPTION}.{stage}", item_id=item_id, content_index=0, **fields)

    async def catch_up(self) -> None:
        """Let other calls run, and hold back a client whose audio is far ahead of recognition."""
        await asyncio.sleep(0)
        while len(self.transcribing) >= MAX_TRANSCRIBING:
            await asyncio.wait(self.transcribing.values(), return_when=asyncio.FIRST_COMPLETED)

    def transcribe(self, item: Item, words: Awaitable[str], seconds: float, recording: Recording | None = None) -> None:
        """Fill in a spoken item's sound and text as soon as `words` are known. The client hears of a new text."""
        untold = item.text is None

        async def fill() -> None:
            try:
                text = await words
                if recording:
                    item.frames, item.audio = await recording.heard(words=bool(text.strip()))
                    self._free_sound()
                if untold:
                    item.text = text
                    usage = {"type": "duration", "seconds": round(seconds, 3)}
                    self.emit_transcription("completed", item.id, transcript=item.text, usage=usage)
            except Exception as error:
                self.emit_transcription("failed", item.id, error=failures.describe(error))
            finally:
                del self.transcribing[item]

        self.transcribing[item] = asyncio.create_task(fill())
        if recording:
            self.screening.begin(item, recording.audio)

    def _emit_detection(self, item: Item, report: Report) -> None:
        if self.settings.mindpace.detection:
            self.outbox.emit("mindpace.detection", item_id=item.id, **report.model_dump(mode="json"))

    def _free_sound(self) -> None:
        """Keep it only for the last few turns that the model has not answered."""
        if held := [item for item in self.conversation.items if item.text is not None and (item.frames or item.audio)]:
            heard = [message.id for message in messages(self.conversation.items) if message.frames or message.audio]
            for item in held:
                if item.id not in heard[-EARLIER_SOUNDS:]:
                    item.frames, item.audio = (), None
