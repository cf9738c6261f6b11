"""Black-box measurements of any Realtime server."""
