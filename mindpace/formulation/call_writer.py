"""Writes a tool call under a grammar, so that its name is an offered one and its arguments fit the schema."""

from mindpace.core.tools import Offer, ToolCall
from mindpace.formulation.chat import ChatFormat
from mindpace.formulation.language_model import Logits


class CallWriter:
    """Writes the JSON between the tags, spelled as `markup.call_tokens` spells it."""

    def __init__(self, chat: ChatFormat, offer: Offer) -> None:
        self.result: ToolCall | None = None

    def choose(self, logits: Logits) -> list[int]:
        """The likeliest token that the grammar allows, and those that must follow it."""
        raise NotImplementedError
