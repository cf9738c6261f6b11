"""The sample clock. Positions in the caller's audio are counts of 16 kHz samples since the call began."""

RATE = 16_000
FRAME = 256  # The caller's audio is judged 16 ms at a time.


def samples(milliseconds: float) -> int:
    return round(milliseconds * RATE / 1000)


def milliseconds(samples: int) -> int:
    return samples * 1000 // RATE
