"""Listening tasks: questions that a transcript cannot answer, about clips whose truth is known by construction."""
