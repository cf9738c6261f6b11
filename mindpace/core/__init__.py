"""Decisions and values: no I/O and no models."""
