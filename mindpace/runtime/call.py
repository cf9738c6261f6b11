"""The state of one call, which its hearing and its responses share."""

import asyncio
from collections.abc import Awaitable
from dataclasses import dataclass, field

from mindpace.core.conversation import Conversation, Item, new_id
from mindpace.core.settings import Settings
from mindpace.runtime import failures
from mindpace.runtime.echo import EchoCanceller
from mindpace.runtime.outbox import Outbox
from mindpace.runtime.slot import Slot

TRANSCRIPTION = "conversation.item.input_audio_transcription"
MAX_TRANSCRIBING = 4


@dataclass
class Call:
    settings: Settings
    slot: Slot
    id: str = field(default_factory=lambda: new_id("sess"))
    outbox: Outbox = field(default_factory=Outbox)
    conversation: Conversation = field(default_factory=Conversation)
    echo: EchoCanceller = field(default_factory=EchoCanceller)
    transcribing: dict[Item, asyncio.Task[None]] = field(default_factory=dict)

    def emit_transcription(self, stage: str, item_id: str, **fields: object) -> None:
        if self.settings.audio.input.transcription:
            self.outbox.emit(f"{TRANSCRIPTION}.{stage}", item_id=item_id, content_index=0, **fields)

    async def catch_up(self) -> None:
        """Let other calls run, and hold back a client whose audio is far ahead of recognition."""
        await asyncio.sleep(0)
        while len(self.transcribing) >= MAX_TRANSCRIBING:
            await asyncio.wait(self.transcribing.values(), return_when=asyncio.FIRST_COMPLETED)

    def transcribe(self, item: Item, words: Awaitable[str], seconds: float) -> None:
        """Fill in a spoken item's text, and tell the client, as soon as `words` are known."""

        async def fill() -> None:
            try:
                item.text = await words
                usage = {"type": "duration", "seconds": round(seconds, 3)}
                self.emit_transcription("completed", item.id, transcript=item.text, usage=usage)
            except Exception as error:
                self.emit_transcription("failed", item.id, error=failures.describe(error))
            finally:
                del self.transcribing[item]

        self.transcribing[item] = asyncio.create_task(fill())
