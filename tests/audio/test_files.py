import av
import numpy as np
import pytest
import soundfile

from mindpace.audio.files import prepare_output, read_audio, write_audio
from mindpace.errors import MindpaceError


def tone(rate):
    return (0.5 * np.sin(2 * np.pi * 440 * np.arange(rate) / rate)).astype(np.float32)


def assert_is_the_tone(samples, rate):
    assert samples.dtype == np.float32
    assert samples.ndim == 1
    assert len(samples) / rate == pytest.approx(1, abs=0.08)
    assert np.argmax(np.abs(np.fft.rfft(samples, rate))) == 440
    assert samples.std() == pytest.approx(0.5 / np.sqrt(2), rel=0.1)


@pytest.mark.parametrize(
    ("name", "subtype", "rate", "channels"),
    [
        ("a.wav", "PCM_U8", 8_000, 1),
        ("a.wav", "PCM_16", 44_100, 2),
        ("a.wav", "PCM_24", 48_000, 6),
        ("a.wav", "PCM_32", 96_000, 9),
        ("a.wav", "FLOAT", 16_000, 1),
        ("a.wav", "DOUBLE", 22_050, 3),
        ("a.wav", "ULAW", 8_000, 1),
        ("take 10:30.flac", "PCM_24", 44_100, 2),
        ("a.mp3", "MPEG_LAYER_III", 44_100, 2),
        ("a.ogg", "VORBIS", 32_000, 1),
        ("a.ogg", "OPUS", 48_000, 2),
    ],
)
def test_reads_any_depth_rate_and_channel_count(tmp_path, name, subtype, rate, channels):
    soundfile.write(tmp_path / name, np.tile(tone(rate)[:, None], channels), rate, subtype)
    assert_is_the_tone(read_audio(tmp_path / name, 16_000), 16_000)


@pytest.mark.parametrize(("name", "codec"), [("a.m4a", "aac"), ("a.webm", "libopus")])
def test_reads_what_phones_and_browsers_record(tmp_path, name, codec):
    frame = av.AudioFrame.from_ndarray(tone(48_000)[None], format="flt", layout="mono")
    frame.sample_rate = 48_000
    with av.open(tmp_path / name, "w") as container:
        stream = container.add_stream(codec, rate=48_000, layout="mono")
        container.mux(stream.encode(frame) + stream.encode(None))
    assert_is_the_tone(read_audio(tmp_path / name, 24_000), 24_000)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.mkdir(), "directory"),
        (lambda path: path.touch(), "empty"),
        (lambda path: path.write_text("not sound at all"), "not an audio file"),
        (lambda path: soundfile.write(path, np.zeros(0), 16_000), "no audio"),
        (lambda path: soundfile.write(path, np.full(99, np.nan), 16_000, "FLOAT"), "not finite"),
    ],
)
def test_unreadable_files_name_the_cause(tmp_path, make, cause):
    make(tmp_path / "a.wav")
    with pytest.raises(MindpaceError, match=rf"a\.wav: .*{cause}"):
        read_audio(tmp_path / "a.wav", 16_000)


@pytest.mark.parametrize("name", ["a.wav", "a.FLAC", "a.ogg", "a.mp3"])
def test_writes_into_a_new_folder(tmp_path, name):
    write_audio(tmp_path / "new" / name, tone(24_000), 24_000)
    assert_is_the_tone(read_audio(tmp_path / "new" / name, 24_000), 24_000)


def test_refuses_outputs_that_cannot_be_written(tmp_path):
    with pytest.raises(MindpaceError, match=r"must end in one of \.wav"):
        write_audio(tmp_path / "a.txt", tone(8_000), 8_000)
    with pytest.raises(MindpaceError, match="directory"):
        prepare_output(tmp_path)


def test_preparing_an_output_changes_no_file(tmp_path):
    (tmp_path / "old").write_text("kept")
    prepare_output(tmp_path / "old")
    prepare_output(tmp_path / "new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"old": "kept"}


def test_tags_in_another_encoding_are_harmless(tmp_path):
    with soundfile.SoundFile(tmp_path / "a.wav", "w", 16_000, 1) as file:
        file.title = "Café"
        file.write(tone(16_000))
    (tmp_path / "b.wav").write_bytes((tmp_path / "a.wav").read_bytes().replace("é".encode(), "éé".encode("latin-1")))
    assert_is_the_tone(read_audio(tmp_path / "b.wav", 16_000), 16_000)
