"""Makes a model go on with a thought that it is given, where a reply would start from a closed one."""

from collections.abc import Generator, Mapping

from mindpace.core.thoughts import OPEN
from mindpace.formulation.cache import Lane
from mindpace.formulation.chat import ChatFormat
from mindpace.formulation.decode import Decode, Source
from mindpace.formulation.markup import Lead


class OpenLead(Lead):
    @property
    def text(self) -> str:
        return f"{OPEN}\n{self.thought}"

    def tokens(self, chat: ChatFormat) -> list[int]:
        return [*chat.markup(f"{OPEN}\n"), *chat.encode(self.thought)]


class Reopened:
    """A `Source` whose first decode starts inside the thought. Only what it adds counts towards the limit."""

    def __init__(self, source: Source, thought: str) -> None:
        self.room = source.room
        self._source = source
        self._lead = OpenLead(thought, finished=True)
        self._thinker = Decode()

    @property
    def thought(self) -> str:
        return self._thinker.thought or ""

    def start(self, lead: Lead | None, limit: int) -> Decode:
        if lead:
            return self._source.start(lead, limit)
        self._thinker = self._source.start(self._lead, limit)
        self._thinker.feed(self._lead.text)
        return self._thinker

    def ready(self) -> bool:
        return self._source.ready()

    def advance(self, decodes: Mapping[Lane, Decode]) -> Generator[None, None, None]:
        return self._source.advance(decodes)
