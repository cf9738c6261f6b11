"""Scores a model on rows, by the path that serves callers."""
