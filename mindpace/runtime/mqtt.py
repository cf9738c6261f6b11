"""An MQTT broker's address, and links to it that run on their own thread and outlive its failures."""

import asyncio
import logging
import random
import re
import ssl
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote, urlsplit

import aiomqtt

from mindpace.errors import MindpaceError
from mindpace.runtime.failures import log

PORTS = {"mqtt": 1883, "mqtts": 8883}
TOPIC = "mindpace/turns"
QUEUE_LENGTH = 1000
SEND_TRIES = 3  # A broker hangs up on a message that is too large for it, which must not block the rest.
POLL_SECONDS = 0.1
ANSWER_SECONDS = 5.0
KEEPALIVE_SECONDS = 20
FIRST_PAUSE_SECONDS = 0.25
LONGEST_PAUSE_SECONDS = 30.0
STEADY_SECONDS = 10.0  # A connection that lasted this long starts the back-off afresh.
CLOSE_SECONDS = 2.0

_UNHEARD = logging.Logger("aiomqtt", logging.CRITICAL)  # A link reports each outage itself, once.


@dataclass(frozen=True)
class Broker:
    host: str
    port: int
    topic: str = TOPIC
    tls: ssl.SSLContext | None = None
    user: str | None = field(default=None, repr=False)
    password: str | None = field(default=None, repr=False)

    @classmethod
    def at(cls, url: str, user: str | None = None, password: str | None = None, ca: Path | None = None) -> Self:
        """Credentials in the URL come before those given. No error quotes the URL, since it may hold them."""
        try:
            parts = urlsplit(url.strip())
            host, port = (parts.hostname or "").encode("idna").decode(), parts.port
        except ValueError:
            raise _bad_url("its host or port cannot be read") from None
        topic = parts.path.strip("/") or TOPIC
        if parts.scheme not in PORTS:
            raise _bad_url("it must start with mqtt:// or mqtts://")
        if not re.fullmatch(r"[\w.:%-]+", host) or port == 0:
            raise _bad_url("its host or port cannot be read")
        if "?" in url or "#" in url or not re.fullmatch(r"[\w./-]{1,200}", topic):
            raise _bad_url("a topic is up to 200 letters, digits and . _ - /")
        user, password = unquote(parts.username or "") or user, unquote(parts.password or "") or password
        if password and not user:
            raise MindpaceError("the MQTT password needs a user, in the URL or in MINDPACE_MQTT_USER")
        if ca and parts.scheme == "mqtt":
            raise MindpaceError("an MQTT CA file needs an mqtts:// URL; mqtt:// is not encrypted")
        tls = _verifying(ca) if parts.scheme == "mqtts" else None
        return cls(host, port or PORTS[parts.scheme], topic, tls, user, password)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'mqtts' if self.tls else 'mqtt'}://{host}:{self.port}/{self.topic}"


def _bad_url(reason: str) -> MindpaceError:
    form = "mqtt[s]://[USER:PASSWORD@]HOST[:PORT][/TOPIC], with the password percent-encoded"
    return MindpaceError(f"bad MQTT URL: {reason}; write {form}")


def _verifying(ca: Path | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca and ca.expanduser())
    except ssl.SSLError as error:
        raise MindpaceError(f"{ca} holds no certificate in PEM form") from error
    except OSError as error:
        raise MindpaceError(f"cannot read {ca}: {error.strerror}") from error


class _PrivateLoop(asyncio.SelectorEventLoop):
    """aiomqtt needs a selector. It also connects in an executor, whose threads would hold up the program's exit."""

    def __init__(self) -> None:
        super().__init__()
        self.set_exception_handler(lambda *_: None)  # It would repeat a failure that the link has reported.

    def run_in_executor(self, executor: Any, func: Callable[..., Any], *args: Any) -> "asyncio.Future[Any]":  # type: ignore[override]
        future = self.create_future()
        future.set_result(func(*args))
        return future


class Link(ABC):
    """Inside `with`, it keeps connecting. Nothing waits for the broker but leaving, for `CLOSE_SECONDS` at most."""

    def __init__(self, broker: Broker, receive: Callable[[bytes], None] = lambda _: None) -> None:
        """`receive` gets each message that arrives, on the link's thread."""
        self.broker = broker
        self._receive = receive
        self.connected = False
        self.problem: str | None = None
        """Why the broker is out of reach, while it is."""
        self._pause = FIRST_PAUSE_SECONDS
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="mqtt", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._thread.join(CLOSE_SECONDS)

    @abstractmethod
    async def _work(self, client: aiomqtt.Client) -> None:
        """Use one connection, until cancelled. It calls `_note_ready` once it can."""

    def _owing(self) -> bool:
        """Whether anything is left to do before closing."""
        return False

    def _note_ready(self) -> None:
        if self.problem:
            log.warning("connected to %s", self.broker)
        self.connected, self.problem = True, None

    def _run(self) -> None:
        while not self._closing.is_set():
            self._attempt()
            # The jitter keeps a fleet of servers from returning all at once.
            self._closing.wait(self._pause * random.SystemRandom().uniform(0.5, 1))
            self._pause = min(2 * self._pause, LONGEST_PAUSE_SECONDS)
        if self._owing():
            self._attempt()

    def _attempt(self) -> None:
        began = time.monotonic()
        try:
            # A new loop and client each time: after a failure, aiomqtt's keeps tasks and takes a refusal for consent.
            with asyncio.Runner(loop_factory=_PrivateLoop) as runner:
                runner.run(self._connection())
        except Exception as error:  # Whatever a broker provokes, the link must go on.
            problem = re.sub(r"\[.*?\] | \(_ssl.*", "", str(error)) or type(error).__name__
            if problem != self.problem and not self._closing.is_set():
                log.warning("no connection to %s: %s; trying again", self.broker, problem)
            self.problem = problem
        if self.connected and time.monotonic() - began > STEADY_SECONDS:
            self._pause = FIRST_PAUSE_SECONDS
        self.connected = False

    async def _connection(self) -> None:
        client = aiomqtt.Client(
            self.broker.host,
            self.broker.port,
            username=self.broker.user,
            password=self.broker.password,
            tls_context=self.broker.tls,
            timeout=ANSWER_SECONDS,
            keepalive=KEEPALIVE_SECONDS,
            max_queued_incoming_messages=QUEUE_LENGTH,
            logger=_UNHEARD,
        )
        try:
            async with client:
                tasks = [asyncio.create_task(work) for work in (self._work(client), self._listen(client))]
                while self._owing() or not self._closing.is_set():
                    done, _ = await asyncio.wait(tasks, timeout=POLL_SECONDS, return_when=asyncio.FIRST_EXCEPTION)
                    for task in done:
                        task.result()
        finally:
            if socket := client._client.socket():  # aiomqtt leaves it open if the broker never answered.
                socket.close()

    async def _listen(self, client: aiomqtt.Client) -> None:
        """This is also how an idle link learns that its connection is lost."""
        try:
            async for message in client.messages:
                self._receive(message.payload)
        except aiomqtt.MqttError:
            raise aiomqtt.MqttError("the connection was lost") from None


@dataclass
class _Outgoing:
    payload: str
    tries: int = 0


class Publisher(Link):
    """Delivers in order, at least once. While it cannot, it keeps the newest `capacity` messages."""

    def __init__(self, broker: Broker, capacity: int = QUEUE_LENGTH) -> None:
        super().__init__(broker)
        self.sent = self.dropped = 0
        self._queue: deque[_Outgoing] = deque(maxlen=capacity)
        self._lock = threading.Lock()
        self._reported = 0

    def publish(self, payload: str) -> None:
        """From any thread. It never waits for the network."""
        with self._lock:
            self.dropped += len(self._queue) == self._queue.maxlen
            self._queue.append(_Outgoing(payload))

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        with self._lock:
            self.dropped += len(self._queue)
            self._queue.clear()
        self._report_drops()

    def _owing(self) -> bool:
        return bool(self._queue)

    async def _work(self, client: aiomqtt.Client) -> None:
        self._note_ready()
        while True:
            self._report_drops()
            with self._lock:
                message = self._queue[0] if self._queue else None
            if message is None:
                await asyncio.sleep(POLL_SECONDS)
            else:
                await self._send(client, message)

    async def _send(self, client: aiomqtt.Client, message: _Outgoing) -> None:
        """The message stays in the queue until the broker has it."""
        message.tries += 1
        if delivered := message.tries <= SEND_TRIES:
            await client.publish(self.broker.topic, message.payload, qos=1)
        with self._lock:
            if self._queue and self._queue[0] is message:  # Otherwise newer ones pushed it out, and counted it.
                self._queue.popleft()
                self.dropped += 1
            self.dropped -= delivered
            self.sent += delivered

    def _report_drops(self) -> None:
        if self.dropped > self._reported:
            self._reported = self.dropped
            log.warning("messages dropped on the way to %s: %d in all", self.broker, self._reported)


class Subscriber(Link):
    async def _work(self, client: aiomqtt.Client) -> None:
        (granted,) = await client.subscribe(self.broker.topic, qos=1)
        if getattr(granted, "is_failure", False):
            raise aiomqtt.MqttError("the broker refused the subscription")
        self._note_ready()
        await asyncio.Future()
