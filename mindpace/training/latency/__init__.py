"""Predicts how long a caller would wait for a rollout, from the turn records of a real server."""
