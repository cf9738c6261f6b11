"""The voice benchmark: clarity, sound, controls and first audio, beside Piper."""
