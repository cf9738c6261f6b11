"""The articulation brain: it turns words into sound."""
