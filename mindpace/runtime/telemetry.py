"""Where turn records go: a log with one JSON line for each, and an MQTT topic."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

from mindpace.audio.files import prepare_output
from mindpace.core.record import TurnRecord
from mindpace.runtime.config import Config
from mindpace.runtime.failures import log
from mindpace.runtime.mqtt import Broker, Publisher

WORDS = {"transcript", "reply"}


class TurnLog:
    def __init__(self, path: Path | None, *, words: bool) -> None:
        self._path = path and path.expanduser()
        self._left_out = None if words else WORDS
        if self._path:
            prepare_output(self._path)

    def __call__(self, record: TurnRecord) -> None:
        if self._path is None:
            return
        try:
            # Opened for each line, so that the log can be rotated under a running server.
            with self._path.open("a", encoding="utf-8") as file:
                file.write(record.model_dump_json(exclude=self._left_out) + "\n")
        except OSError as error:
            log.error("cannot write %s: %s", self._path, error.strerror)


@contextlib.contextmanager
def recorder(config: Config) -> Iterator[Callable[[TurnRecord], None]]:
    """Takes each record wherever the settings say. It never waits for a broker, but briefly on leaving."""
    turn_log = TurnLog(config.turn_log, words=config.log_words)
    if config.mqtt is None:
        yield turn_log
        return
    password = config.mqtt_password.get_secret_value() if config.mqtt_password else None
    broker = Broker.at(config.mqtt.get_secret_value(), config.mqtt_user, password, config.mqtt_ca)
    left_out = None if config.mqtt_words else {*WORDS, "calls"}  # A tool's name tells what the caller wanted.

    def record(turn: TurnRecord) -> None:
        turn_log(turn)
        publisher.publish(turn.model_dump_json(exclude=left_out))

    with Publisher(broker) as publisher:
        yield record
