"""Clients for any Realtime server. They load no model."""
