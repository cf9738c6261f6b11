"""Decodes on a server. Each is a stream of its own, and the engine's thread takes only what has already arrived."""

from collections import deque
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import Future
from functools import cached_property

from mindpace.errors import MindpaceError
from mindpace.formulation import remote_request
from mindpace.formulation.cache import Lane
from mindpace.formulation.choices import Audio
from mindpace.formulation.decode import Decode
from mindpace.formulation.markup import Lead
from mindpace.formulation.question import Question
from mindpace.formulation.remote_request import Json
from mindpace.formulation.remote_stream import ROOM, End, Stream

Arrival = str | End | MindpaceError
Send = Callable[[Json, Stream, Callable[[Arrival], None]], Future[None]]


class RemoteSource:
    room = ROOM

    def __init__(self, send: Send, question: Question, audio: Audio, wake: Callable[[], None]) -> None:
        self._send = send
        self._question = question
        self._audio = audio
        self._wake = wake
        self._decodes: list[RemoteDecode] = []

    def start(self, lead: Lead | None, limit: int) -> Decode:
        request = self._request
        if lead:
            in_field = any(decode.stream.reasoning_field for decode in self._decodes)
            request = remote_request.continued(request, lead, limit, reasoning_field=in_field)
        stream = Stream(self._question.offer, may_call=lead is None or lead.finished)
        self._decodes.append(RemoteDecode(self._send, request, stream, limit, self._wake))
        return self._decodes[-1]

    def ready(self) -> bool:
        return any(decode.ready() for decode in self._decodes)

    def advance(self, decodes: Mapping[Lane, Decode]) -> Generator[None, None, None]:
        """The server writes them all at once, so none gains by another being held back."""
        try:
            for decode in self._decodes:
                decode.take()
        except MindpaceError:
            for decode in self._decodes:
                decode.close()
            raise
        yield from ()

    @cached_property
    def _request(self) -> Json:
        return remote_request.body(self._question, self._audio)


class RemoteDecode(Decode):
    def __init__(self, send: Send, request: Json, stream: Stream, limit: int, wake: Callable[[], None]) -> None:
        super().__init__()
        self.stream = stream
        self._limit = limit
        self._wake = wake
        self._arrivals: deque[Arrival] = deque()
        self._closed = False
        self._sending = send(request, stream, self._arrive)

    def ready(self) -> bool:
        return bool(self._arrivals) and not self._closed

    def take(self) -> None:
        """What has arrived, up to the start or the end of a thought: the writer must see each."""
        thinking = self.thinking
        while self.ready() and self.thinking == thinking:
            match self._arrivals.popleft():
                case MindpaceError() as error:
                    raise error
                case End(calls, cut_short, call_tokens):
                    self.reply_tokens += call_tokens
                    too_long = bool(calls) and self.reply_tokens > self._limit
                    self.calls = [] if too_long else calls
                    self.end(cut_short=cut_short or too_long)
                case str() if self.reply_tokens >= self._limit and self.text.strip() and not thinking:
                    self.end(cut_short=True)
                    self.close()
                case str(piece):
                    self.feed(piece)

    def close(self) -> None:
        self._closed = True
        if not self.stream.ended:  # Otherwise its last bytes are read, and the connection serves the next request.
            self._sending.cancel()

    def _arrive(self, arrival: Arrival) -> None:
        self._arrivals.append(arrival)
        self._wake()
