"""The sample clock. Positions in the caller's audio are counts of 16 kHz samples since the call began."""

RATE = 16_000


def samples(milliseconds: float) -> int:
    return round(milliseconds * RATE / 1000)


def milliseconds(samples: int) -> int:
    return samples * 1000 // RATE
