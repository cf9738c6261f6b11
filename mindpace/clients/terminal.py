"""Makes a server's words safe to print."""


def printable(text: str) -> str:
    """The text on one line, without the control characters that a terminal would obey."""
    return "".join(char for char in " ".join(text.split()) if char.isprintable())
