"""What a language model is asked for."""

from dataclasses import dataclass, field

from mindpace.core.conversation import Message
from mindpace.core.thinking import Mode
from mindpace.core.tools import Offer
from mindpace.formulation.markup import with_tools


@dataclass(frozen=True)
class Question:
    instructions: str
    messages: tuple[Message, ...]
    offer: Offer = field(default_factory=Offer)
    think: Mode = "off"
    max_tokens: int | None = None

    @property
    def system(self) -> str:
        """The system prompt for a model in this process."""
        return with_tools(self.instructions, self.offer.tools)
