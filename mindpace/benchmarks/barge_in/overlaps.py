"""Who spoke when in two aligned channels, from their energy alone."""

from dataclasses import dataclass

import numpy as np

from mindpace.audio import Samples
from mindpace.audio.levels import AUDIBLE_DB, FRAME_SECONDS, SUSTAINED_FRAMES, levels_above_rumble
from mindpace.benchmarks.cases import RATE
from mindpace.benchmarks.timeline import in_ms

TAKEOVER_SECONDS = 1.0
USER_GAP_SECONDS = 0.6
SERVER_GAP_SECONDS = 0.5
BELOW_LOUDEST_DB = 30.0


@dataclass(frozen=True)
class Overlaps:
    takeover: bool
    latency_ms: float | None
    overlaps_ms: list[float]
    response_gaps_ms: list[float]


def measure_overlaps(user: Samples, server: Samples, user_end: float | None, *, only_later: bool) -> Overlaps:
    """`only_later` leaves out the server's speech before `user_end`, when judging whether it took the turn."""
    asked, said = _stretches(user, USER_GAP_SECONDS), _stretches(server, SERVER_GAP_SECONDS)
    since = user_end if only_later and user_end else 0.0
    counted = [(max(start, since), end) for start, end in said if end > since]
    takeover = bool(counted) and counted[-1][1] - counted[0][0] >= TAKEOVER_SECONDS
    shared = (min(end, stop) - max(start, begin) for start, end in asked for begin, stop in said)
    # Where the user speaks twice before the server does, the answer belongs to the second time.
    gaps = {next((begin for begin, _ in said if begin >= end), None): end for _, end in asked}
    return Overlaps(
        takeover=takeover,
        latency_ms=in_ms(max(0.0, counted[0][0] - user_end)) if takeover and user_end is not None else None,
        overlaps_ms=[in_ms(seconds) for seconds in shared if seconds > 0],
        response_gaps_ms=[in_ms(begin - end) for begin, end in gaps.items() if begin is not None],
    )


def _stretches(samples: Samples, gap: float) -> list[tuple[float, float]]:
    width = round(FRAME_SECONDS * RATE)
    if len(samples) < width:
        return []
    levels = levels_above_rumble(samples[: len(samples) // width * width].reshape(-1, width), RATE)
    loud = np.flatnonzero(levels > max(AUDIBLE_DB, levels.max() - BELOW_LOUDEST_DB))
    runs = np.split(loud, np.flatnonzero(np.diff(loud) - 1 > round(gap / FRAME_SECONDS)) + 1)
    return [(int(r[0]) * FRAME_SECONDS, int(r[-1] + 1) * FRAME_SECONDS) for r in runs if len(r) >= SUSTAINED_FRAMES]
