import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from mindpace.clients import live_talk
from mindpace.clients.live_talk import talk_live
from mindpace.clients.playback import Playback
from mindpace.errors import MindpaceError
from tests.mock_server import DROP, Reply, mock_server, silence, tone


class PortAudioError(Exception):
    pass


class Stream:
    """Calls back on a thread of its own, about in real time, as PortAudio does."""

    def __init__(self, step, samplerate, blocksize, callback, **_):
        self.closed = threading.Event()

        def run():
            while not self.closed.wait(blocksize / samplerate):
                step(callback, blocksize)

        self.thread = threading.Thread(target=run)

    def __enter__(self):
        self.thread.start()

    def __exit__(self, *_):
        self.closed.set()
        self.thread.join()


@pytest.fixture
def sound_card(monkeypatch):
    """A stand-in for sounddevice. Its user speaks, and speaks again on hearing 0.2 s of the reply."""
    card = SimpleNamespace(PortAudioError=PortAudioError, query_devices=lambda kind: {}, heard=0, unsaid=5)

    def record(callback, size):
        callback((tone if card.unsaid > 0 else silence)(size / 24_000)[:, None], size, None, None)
        card.unsaid -= 1

    def play(callback, size):
        block = np.full((size, 1), np.nan, np.float32)
        callback(block, size, None, None)
        if block.any():
            card.heard += size
            if card.heard == 4_800:
                card.unsaid = 5

    card.InputStream = lambda **settings: Stream(record, **settings)
    card.OutputStream = lambda **settings: Stream(play, **settings)
    monkeypatch.setitem(sys.modules, "sounddevice", card)
    return card


def test_speaking_over_a_reply_stops_and_truncates_it(sound_card, capsys):
    first = Reply((("tone", 10),), timing={"first_packet_ms": 200})
    with (
        mock_server(first, Reply((DROP,), heard="stop")) as server,
        pytest.raises(MindpaceError, match="ended the call"),
    ):
        talk_live(server.url)
    (truncate,) = server.got("conversation.item.truncate")
    assert truncate["audio_end_ms"] == sound_card.heard // 24
    assert 200 <= truncate["audio_end_ms"] < 5_000
    assert capsys.readouterr().out == "You: hello there\nAssistant: Hi.\n  first packet 200 ms\nYou: stop\n"


def refuse(*_, **__):
    raise PortAudioError("device unavailable")


@pytest.mark.parametrize(
    ("part", "broken", "cause"),
    [
        ("query_devices", refuse, "no microphone was found"),
        ("OutputStream", refuse, "cannot use .*device unavailable"),
        ("InputStream", lambda **settings: Stream(lambda *_: None, **settings), "microphone stopped"),
    ],
)
def test_device_faults_name_their_cause(sound_card, monkeypatch, part, broken, cause):
    monkeypatch.setattr(live_talk, "MICROPHONE_TIMEOUT_SECONDS", 0.2)
    setattr(sound_card, part, broken)
    with mock_server() as server, pytest.raises(MindpaceError, match=cause):
        talk_live(server.url)


def test_missing_portaudio(monkeypatch, tmp_path):
    (tmp_path / "sounddevice.py").write_text("raise OSError('no library')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "sounddevice", raising=False)
    with pytest.raises(MindpaceError, match="PortAudio is not installed"):
        talk_live()


def test_playback_counts_each_reply_apart():
    playback, block = Playback(), np.ones(4, np.float32)
    playback.add("a", np.float32([1, 2, 3]))
    playback.add("b", np.float32([4, 5, 6]))
    playback.fill(block)
    assert block.tolist() == [1, 2, 3, 4]
    assert playback.stop() == ("b", 1)
    playback.fill(block)
    assert block.tolist() == [0, 0, 0, 0]
    assert playback.stop() is None
