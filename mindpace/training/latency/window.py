"""The latest turns that the cost model can learn from, out of lines or messages that may hold anything."""

import codecs
import threading

from pydantic import ValidationError

from mindpace.core.record import TurnRecord
from mindpace.training.latency.model import Turn, Work

WINDOW_TURNS = 2000
LONGEST_RECORD = 2**20  # Bytes.
LARGEST_VALUE = 10**7  # Of tokens or milliseconds.


def read_record(data: bytes) -> TurnRecord | None:
    try:
        return None if len(data) > LONGEST_RECORD else TurnRecord.model_validate_json(data.lstrip(codecs.BOM_UTF8))
    except ValidationError:
        return None


class Window:
    """One thread may add while others read."""

    def __init__(self, size: int = WINDOW_TURNS) -> None:
        self.taken = self.unsuited = self.malformed = 0
        self._size = size
        self._turns: dict[int, Turn] = {}
        self._lock = threading.Lock()

    def add(self, data: bytes) -> None:
        record = read_record(data)
        if record is None:
            self.malformed += 1
        elif record.source != "speech" or record.before_sound is None or record.first_packet_ms is None:
            self.unsuited += 1
        else:
            work = Work(record.think, record.input_tokens, record.before_sound)
            ready_ms = record.first_packet_ms - record.stages_ms.get("wait", 0)
            self._keep(hash(record.response_id), Turn(work, ready_ms, record.first_packet_ms))

    def turns(self) -> list[Turn]:
        with self._lock:
            return list(self._turns.values())

    def __str__(self) -> str:
        return f"records: {self.taken} usable, {self.unsuited} unsuited, {self.malformed} malformed"

    def _keep(self, key: int, turn: Turn) -> None:
        with self._lock:
            if not _possible(turn):
                self.malformed += 1
            elif key not in self._turns:  # A broker may deliver a record twice.
                self._turns[key] = turn
                self.taken += 1
                if len(self._turns) > self._size:
                    del self._turns[next(iter(self._turns))]


def _possible(turn: Turn) -> bool:
    before = turn.work.before
    amounts = [turn.work.input_tokens, before.thought_tokens, before.reply_tokens, before.phrase_ms]
    return (
        all(0 <= amount <= LARGEST_VALUE for amount in amounts)  # NaN fails this too.
        and 0 <= before.foreseen_tokens <= before.thought_tokens
        and 0 <= turn.ready_ms <= turn.first_packet_ms
        and 1 <= turn.first_packet_ms <= LARGEST_VALUE
    )
