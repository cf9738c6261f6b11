"""An OpenAI-compatible server that plays a script for each request, on a real socket."""

import json
import select
import threading
from collections import deque
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# Steps of a script, beside frames.
HANG = "hang"  # Sends only pings and empty frames, until the client leaves.
DROP = "drop"  # Closes the connection.


@dataclass(frozen=True)
class Refusal:
    status: int
    body: object


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def says(*pieces, finish="stop"):
    """With the empty frames that vLLM puts around a reply."""
    frames = [delta(content=piece) if isinstance(piece, str) else piece for piece in pieces]
    return [delta(role="assistant", content=""), *frames, delta(finish), {"choices": [], "usage": {}}, b"[DONE]"]


class MockLlm(ThreadingHTTPServer):
    def __init__(self, port):
        super().__init__(("127.0.0.1", port), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.models = ["only"]
        self.scripts = deque()
        self.requests = []
        self.left, self.answered = threading.Semaphore(0), threading.Semaphore(0)


@dataclass(frozen=True)
class Request:
    body: dict
    path: str
    authorization: str | None
    client_port: int


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self._whole(200, {"data": [{"id": name} for name in self.server.models]})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(Request(body, self.path, self.headers["Authorization"], self.client_address[1]))
        script = self.server.scripts.popleft()
        if isinstance(script, Refusal):
            self._whole(script.status, script.body)
        elif script == DROP:
            self.close_connection = True
        else:
            with suppress(ConnectionError):
                self._play(script)

    def log_message(self, *_):
        pass

    def _play(self, script):
        self._begin(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        for step in script:
            if step in (HANG, DROP):
                self.close_connection = True
                return self._hang() if step == HANG else None
            self._frame(step)
        self._chunk(b"")
        return self.server.answered.release()

    def _hang(self):
        with suppress(ConnectionError):
            while not select.select([self.connection], [], [], 0.02)[0]:
                self._chunk(b": ping\n\n")
                self._frame(delta(content=None))
        self.server.left.release()

    def _frame(self, frame):
        self._chunk(b"data: %b\n\n" % (frame if isinstance(frame, bytes) else json.dumps(frame).encode()))

    def _chunk(self, data):
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

    def _whole(self, status, body):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self._begin(status, {"Content-Type": "application/json", "Content-Length": len(data)})
        self.wfile.write(data)

    def _begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()


@contextmanager
def mock_llm(port=0):
    with MockLlm(port) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
