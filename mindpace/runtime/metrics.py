"""One server's figures for Prometheus. Every label is a word of the server's own, never a client's."""

from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from mindpace.core.record import Source, Status, TurnRecord
from mindpace.runtime.occupancy import Occupancy

SECONDS = (0.01, 0.025, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1, 1.5, 2, 3, 5, 10)


class Metrics:
    def __init__(self, occupancy: Occupancy) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def gauge(name: str, meaning: str) -> Gauge:
            return Gauge(name, meaning, namespace="mindpace", registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(name, meaning, labels, namespace="mindpace", registry=registry)

        def durations(name: str, meaning: str, *labels: str) -> Histogram:
            return Histogram(name, meaning, labels, "mindpace", unit="seconds", registry=registry, buckets=SECONDS)

        gauge("calls", "Calls in progress.").set_function(lambda: occupancy.calls)
        gauge("max_calls", "The most calls that the server takes.").set_function(lambda: occupancy.max_calls)
        gauge("draining", "1 while the server is stopping.").set_function(lambda: occupancy.status == "draining")
        self.refusals = counter("refusals", "Calls and requests that were turned away.", "code")
        self.calls_ended = counter("calls_ended", "Calls that are over.", "reason")
        self._responses = counter("responses", "Responses that are over.", "source", "status")
        self._tokens = counter("tokens", "Tokens that responses read and wrote. Output includes thought.", "kind")
        self._audio = counter("reply_audio_seconds", "Audio sent to callers.")
        self._tool_calls = counter("tool_calls", "Function calls sent to clients.")
        self._first_packet = durations("first_packet", "Until a reply's first audio or text left.", "source")
        self._stages = durations("stage", "Each stage's share of that time.", "source", "stage")
        self._stalls = durations("longest_stall", "The longest that a client can have run dry in a spoken reply.")
        for source in get_args(Source):  # A rate misses the first event of a series that did not start at 0.
            for status in get_args(Status):
                self._responses.labels(source, status)

    def observe(self, turn: TurnRecord) -> None:
        self._responses.labels(turn.source, turn.status).inc()
        for kind in ("input", "output", "thought"):
            self._tokens.labels(kind).inc(getattr(turn, f"{kind}_tokens"))
        self._tool_calls.inc(len(turn.calls))
        if turn.first_packet_ms is not None:
            self._first_packet.labels(turn.source).observe(turn.first_packet_ms / 1000)
        for stage, milliseconds in turn.stages_ms.items():
            self._stages.labels(turn.source, stage).observe(milliseconds / 1000)
        if turn.audio_ms:
            self._audio.inc(turn.audio_ms / 1000)
            self._stalls.observe(turn.longest_stall_ms / 1000)

    def text(self) -> bytes:
        return generate_latest(self._registry)
