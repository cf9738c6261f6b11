"""Trains the RVQ voice, from a teacher's speech or from recordings."""
