import numpy as np
import pytest

from mindpace.benchmarks.room import Echo, Room
from mindpace.benchmarks.timeline import Timeline
from mindpace.clients.events import ReplyAudio
from tests.mock_server import silence, tone


def picked_up(echo, played, rate=24_000, played_rate=24_000, stop_at=9):
    timeline, room = Timeline(), Room(rate, played_rate, echo)
    for piece in np.array_split(played, 7):
        timeline.record(0.1, ReplyAudio("reply", "item", piece), played_rate)
    timeline.stop_playback(stop_at)
    for _ in range(100):
        room.pick_up(silence(0.02, rate), timeline)
    return room.recording


@pytest.mark.parametrize(("rate", "played_rate"), [(24_000, 24_000), (16_000, 8_000), (8_000, 24_000)])
@pytest.mark.parametrize("delay_ms", [10, 47, 600])
def test_the_echo_is_what_was_played_late_and_fainter(rate, played_rate, delay_ms):
    heard = picked_up(Echo(delay_ms, 20), tone(1, played_rate), rate, played_rate, stop_at=0.6)
    expected = np.concatenate([silence(0.1 + delay_ms / 1000, rate), 0.1 * tone(0.5, rate), silence(2, rate)])
    assert (heard - expected[: len(heard)]).std() < 0.001  # The line's hiss is half of that.


def test_reflections_prolong_the_echo_and_keep_its_level():
    noise = np.random.default_rng(1).normal(0, 0.2, 24_000).astype(np.float32)
    dry, wet = (picked_up(Echo(100, 10, reflections), noise) for reflections in (False, True))
    assert wet.std() == pytest.approx(dry.std(), rel=0.03)
    after = slice(28_800, 29_280)
    assert wet[after].std() > 10 * dry[after].std()


def test_without_an_echo_nothing_is_added():
    assert not picked_up(None, tone(1)).any()
