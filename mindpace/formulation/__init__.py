"""The formulation brain: it hears the caller and writes the reply."""
