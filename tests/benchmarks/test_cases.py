import numpy as np
import pytest

from mindpace.audio.files import write_audio
from mindpace.benchmarks.cases import load_cases
from mindpace.benchmarks.spoken_requests import Request, load_voice, speak, written_requests
from mindpace.errors import MindpaceError
from tests.mock_server import silence, tone


@pytest.fixture
def folder(tmp_path):
    for name in ("a.wav", "more/B.FLAC", "unlisted.wav"):
        write_audio(tmp_path / name, np.concatenate([tone(0.5), silence(0.3)]), 24_000)
    (tmp_path / "._a.wav").write_text("not audio")
    return tmp_path


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "metadata.jsonl",
            '\ufeff{"file_name": "a.wav", "transcript": "Yes, café"}\r\n\r\n'
            '{"File_Name": "more/B.FLAC", "transcript": 7}',
        ),
        ("metadata.csv", 'file_name,transcript\na.wav,"Yes, café"\nmore/B.FLAC,7\nunlisted.wav,\n'),
        ("Metadata.CSV", "\ufeffMy set\r\n\r\nFile Name;TRANSCRIPT\r\nA.WAV;Yes, café\r\n;\r\nmore\\b.flac;7\r\n"),
        ("metadata.csv", "transcript\tspeaker\tfile_name\nYes, café\tx\t./a.wav\n7\ty\tmore/B.FLAC"),
    ],
)
def test_transcripts_in_any_usual_form(folder, name, text):
    (folder / name).write_bytes(text.encode())
    assert [(case.name, case.transcript, case.voiced_seconds) for case in load_cases(folder)] == [
        ("a.wav", "Yes, café", 0.5),
        ("more/B.FLAC", "7", 0.5),
        ("unlisted.wav", None, 0.5),
    ]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("metadata.jsonl", b"\n{oops", "line 2: not JSON"),
        ("metadata.jsonl", b"[]", "line 1: expected one JSON object"),
        ("metadata.jsonl", b'{"file_name": "a.wav", "text": "hi"}', "line 1: expected a file_name and a transcript"),
        ("metadata.csv", b"name,text\na.wav,hi", "line 1: expected a header"),
        ("metadata.csv", b"file_name,transcript\ngone.wav,hi", "line 2: there is no audio file 'gone.wav'"),
        ("metadata.csv", b"file_name,transcript\na.wav,yes, please", "line 2: more cells"),
        ("metadata.csv", b'file_name,transcript\na.wav,"hi', "line 2: a quote"),
        ("metadata.csv", b"file_name,transcript\na.wav,hi\na.wav,ho", "line 3: 'a.wav' already has"),
        ("metadata.csv", b"file_name,transcript\na.wav,caf\xe9", "line 2: not UTF-8"),
    ],
)
def test_wrong_metadata_names_file_and_line(folder, name, content, cause):
    (folder / name).write_bytes(content)
    with pytest.raises(MindpaceError, match=f"{name}, {cause}"):
        load_cases(folder)


def test_folders_without_speech(tmp_path):
    with pytest.raises(MindpaceError, match="not a folder"):
        load_cases(tmp_path / "missing")
    with pytest.raises(MindpaceError, match="no audio files"):
        load_cases(tmp_path)
    write_audio(tmp_path / "hush.wav", silence(1), 24_000)
    with pytest.raises(MindpaceError, match=r"hush\.wav holds no speech"):
        load_cases(tmp_path)


def test_every_third_built_in_request_pauses():
    requests = written_requests()
    assert len({request.text for request in requests}) == 60
    assert [300 <= request.pause_ms <= 900 for request in requests] == [False, False, True] * 20
    assert not any("[" in request.text for request in requests)


@pytest.mark.models
def test_a_pause_has_its_length_and_speech_on_both_sides():
    voice = load_voice("ljspeech")
    samples = speak(voice, Request("Please tell me about the", 600, "history of paper."))
    sounding = np.flatnonzero(samples) / voice.config.sample_rate
    pause = np.argmax(np.diff(sounding))
    assert sounding[pause + 1] - sounding[pause] == pytest.approx(0.6, abs=0.005)
    assert min(sounding[pause], sounding[-1] - sounding[pause + 1]) > 0.6
