"""Prints a conversation. Whatever a server says is treated as plain text."""

import sys
from collections import defaultdict

from mindpace.clients.events import CallerTranscript, Event, ReplyDone, ReplyText, ServerError, Timing


def printable(text: str) -> str:
    """The text on one line, without the control characters that a terminal would obey."""
    return "".join(char for char in " ".join(text.split()) if char.isprintable())


class Transcript:
    """Prints each side's turn when it is complete, so that lines never interleave."""

    def __init__(self) -> None:
        self._replies: defaultdict[str, str] = defaultdict(str)

    def show(self, event: Event) -> None:
        match event:
            case CallerTranscript(text=text):
                print(f"You: {printable(text)}", flush=True)
            case ReplyText(response_id, text):
                self._replies[response_id] += text
            case ReplyDone(response_id, status, reason, timing):
                ending = "" if status == "completed" else f" [{status}{': ' if reason else ''}{reason}]"
                print(printable(f"Assistant: {self._replies.pop(response_id, '')}{ending}"), flush=True)
                if timing:
                    print(f"  {printable(_describe(timing))}", flush=True)
            case ServerError(message):
                print(f"Server error: {printable(message)}", file=sys.stderr)


def _describe(timing: Timing) -> str:
    stages = ", ".join(f"{stage} {ms:.0f}" for stage, ms in timing.stages_ms.items())
    return f"first packet {timing.first_packet_ms:.0f} ms" + (f" ({stages})" if stages else "")
