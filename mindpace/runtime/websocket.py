"""uvicorn's WebSocket, without the two ways in which a client that does not read could hold its memory."""

from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

LINGER_SECONDS = 5


class BoundedWebSocket(WebSocketsSansIOProtocol):
    async def run_asgi(self) -> None:
        await super().run_asgi()
        if not self.disconnected:  # Closing waits, for ever, until the client has read what is left.
            self.loop.call_later(LINGER_SECONDS, self._let_go)

    def handle_ping(self) -> None:
        if self.writable.is_set():
            super().handle_ping()
        else:
            self.conn.data_to_send()  # Drops the pong, which would join a queue that has no bound.

    def _let_go(self) -> None:
        if not self.disconnected:
            self.transport.abort()
