import io
import tracemalloc

import pytest
import soundfile

from mindpace.articulation.choice import Choice
from mindpace.core.styles import NEUTRAL, STYLES, Controls
from mindpace.errors import MindpaceError
from mindpace.runtime.read_aloud import read_aloud, unwrapped
from tests.scripted import WORD_SECONDS, ToneVoice


@pytest.fixture
def voice(monkeypatch):
    tones = ToneVoice()
    monkeypatch.setattr(Choice, "load", lambda *_: tones)
    return tones


def say(out, text=None, file=None, style="neutral", controls=NEUTRAL):
    return read_aloud(text, file, out, voice="piper", device="cpu", style=style, controls=controls)


def test_sentences_are_spoken_whole_in_the_style_until_a_tag(voice, tmp_path):
    say(tmp_path / "new/said.flac", "It costs $4 today. [neutral] Pay!", style="calm", controls=Controls(pace=2))
    assert [phrase[1:] for phrase in voice.phrases] == [
        ("It costs four dollars today.", Controls(pace=2).styled(STYLES["calm"])),
        ("Pay!", Controls(pace=2)),
    ]
    duration = soundfile.info(tmp_path / "new/said.flac").duration
    assert duration == pytest.approx(WORD_SECONDS * (5 / 1.8 + 1 / 2), abs=0.001)


def test_a_file_and_standard_input_may_have_a_bom_and_windows_line_ends(voice, tmp_path, monkeypatch):
    content = "\r\n\r\nCafé one\r\nand two.\r\n".encode("utf-8-sig")
    (tmp_path / "text").write_bytes(content)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
    say(tmp_path / "said.wav", file=tmp_path / "text")
    say(tmp_path / "said.wav", "-")
    assert [words for _, words, _ in voice.phrases] == ["Café one and two."] * 2


def test_only_line_breaks_that_wrap_become_spaces():
    wrapped = "It was late in the evening when the carriage at last came to"
    text = f"Chapter One\n{wrapped}\nLondon.\n\n{wrapped}\n- eggs\n- milk\n"
    assert "".join(unwrapped(io.StringIO(text))) == f"Chapter One\n{wrapped} London.\n\n{wrapped}\n- eggs\n- milk"


def test_other_scripts_are_left_out_with_a_note(voice, tmp_path, capsys):
    say(tmp_path / "said.wav", "Say 你好 now")
    assert voice.said == ["Say", "now"]
    assert "other scripts" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (b" \n", {}, "the text is empty"),
        ("🙂 ... [calm]".encode(), {}, "no words"),
        ("Привет!".encode(), {}, "only the Latin script"),
        ("Hello".encode("utf-16"), {}, "not text in UTF-8"),
        (b"Fine so far.\n" * 700 + b"\xff", {}, "not text in UTF-8"),
        (b"Hello", {"style": "shy"}, "no style 'shy'"),
        (b"Hello", {"text": "Hello"}, "not both"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_failure_is_named_and_keeps_the_old_file(voice, tmp_path, content, options, cause):
    (tmp_path / "text").write_bytes(content)
    (tmp_path / "said.wav").write_bytes(b"old")
    with pytest.raises(MindpaceError, match=cause):
        say(tmp_path / "said.wav", file=tmp_path / "text", **options)
    assert (tmp_path / "said.wav").read_bytes() == b"old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["said.wav", "text"]


def test_memory_does_not_grow_with_the_text(voice, tmp_path):
    voice.before = lambda: (voice.said.clear(), voice.phrases.clear())

    def peak(words):
        (tmp_path / "text").write_text("onward " * words)  # One line, and no end of a sentence.
        tracemalloc.start()
        seconds = say(tmp_path / "said.wav", file=tmp_path / "text")
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert seconds == pytest.approx(words * WORD_SECONDS)
        return most

    assert peak(600) * 1.2 > peak(3000)
