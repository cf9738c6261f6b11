"""uvicorn's WebSocket, without the two ways in which a client that does not read could hold its memory."""

from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

LINGER_SECONDS = 5


class BoundedWebSocket(WebSocketsSansIOProtocol):
    _owed_pong = b""

    async def run_asgi(self) -> None:
        await super().run_asgi()
        if not self.disconnected:  # Closing waits, for ever, until the client has read what is left.
            self.loop.call_later(LINGER_SECONDS, self._let_go)

    def handle_ping(self) -> None:
        if self.writable.is_set():
            super().handle_ping()
        else:
            # The queue has no bound, and the latest pong stands for those before it.
            self._owed_pong = b"".join(self.conn.data_to_send()) or self._owed_pong

    def resume_writing(self) -> None:
        super().resume_writing()
        pong, self._owed_pong = self._owed_pong, b""
        if pong and not self.close_sent:
            self.transport.write(pong)

    def _let_go(self) -> None:
        if not self.disconnected:
            self.transport.abort()
