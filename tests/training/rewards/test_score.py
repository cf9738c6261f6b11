"""`mindpace score`, with a scripted recogniser unless a test says otherwise."""

import json

import av
import numpy as np
import pytest
import soundfile
import typer

from mindpace.audio.files import write_audio
from mindpace.cli.score import score
from mindpace.errors import MindpaceError
from mindpace.training.rewards import recording
from tests.formulation.mock_llm import mock_llm, says
from tests.scripted import ToneRecogniser, tones
from tests.training.rewards.speech import sung


@pytest.fixture
def run(capsys):
    app = typer.Typer(add_completion=False)
    app.command()(score)

    def run(*arguments):
        app([*map(str, arguments)], standalone_mode=False)
        printed = capsys.readouterr().out
        return json.loads(printed) if "--json" in arguments else printed

    return run


@pytest.fixture
def reply(tmp_path, monkeypatch, any_sound_is_speech):
    monkeypatch.setattr(recording, "load_recogniser", lambda *_: ToneRecogniser())
    monkeypatch.setattr(recording, "Embedder", lambda threads: lambda text: np.ones(2))
    audio = np.concatenate([tones("where is the trains", 16_000), sung(0.4) / 4])
    write_audio(tmp_path / "reply.wav", audio, 16_000)
    return tmp_path / "reply.wav"


def test_it_says_what_the_other_rewards_need(run, reply):
    lines = [" ".join(line.split()) for line in run(reply).splitlines()]
    assert lines[0] == "Heard: where is the trains."
    assert "exact-match - needs --reference" in lines
    assert any(line.startswith("acoustic 0.") for line in lines)


def test_every_reward(run, reply):
    options = "--reference", "Where is the station?", "--latency", 0.92, "--against", reply, "--question", "Say it."
    with mock_llm() as mock:
        mock.scripts += [says(f"Verdict: {each}") for each in (2, 10, 5, 5, 5, 5, "first", "both")]
        report = run(reply, *options, "--llm-url", mock.url, "--json")
    rewards = report["rewards"]
    assert rewards.keys() == recording.NEEDS.keys()
    assert [rewards[name] for name in ("exact-match", "word-accuracy", "judged-match", "rubric")] == [0, 0.75, 0.2, 0.6]
    assert rewards["total-companion"] == pytest.approx(0.25 * 0.75 + 0.6 * rewards["acoustic"] + 0.15 * 0.5)
    assert (rewards["pairwise"], report["verdicts"], report["unparsable"]) == (None, 8, 1)
    assert 'user: "Say it."' in mock.requests[0].body["messages"][-1]["content"]


def test_silence_earns_nothing_however_fast(run, reply):
    write_audio(reply, np.zeros(16_000), 16_000)
    assert set(run(reply, "--reference", "7", "--latency", 0, "--json")["rewards"].values()) == {0}


@pytest.mark.parametrize(
    "options, cause",
    [
        (["--reference", "?"], "--reference has no words"),
        (["--latency", "nan"], "--latency"),
        (["--against", "missing.wav"], "missing.wav"),
        (["--rubric", "missing.json"], "missing.json"),
        (["--human", "missing"], "missing"),
        (["--prompts", "missing", "--model", "unused"], "missing"),
        (["--judge"], "name a judge"),
    ],
)
def test_a_mistake_is_named(run, reply, options, cause):
    with pytest.raises(MindpaceError, match=cause):
        run(reply, *options)


def encode(path, audio, codec):
    with av.open(str(path), "w") as file:
        stream, frame = file.add_stream(codec, 48_000), av.AudioFrame.from_ndarray(audio[None], "flt", "mono")
        frame.sample_rate = 48_000
        file.mux([*stream.encode(frame), *stream.encode()])


@pytest.mark.models
def test_real_models_score_every_format_alike(run, say, moonshine, monkeypatch, tmp_path):
    monkeypatch.setattr(recording, "load_recogniser", lambda *_: moonshine)
    audio = say("The answer to your question is seven.", 48_000)
    soundfile.write(tmp_path / "stereo 24 bit.WAV", np.stack([audio, audio / 2], axis=1), 48_000, "PCM_24")
    soundfile.write(tmp_path / "phone.wav", say("The answer to your question is seven.", 8000), 8000, "ULAW")
    for suffix in ("flac", "ogg", "mp3"):
        write_audio(tmp_path / f"said.{suffix}", audio, 48_000)
    encode(tmp_path / "said.m4a", audio, "aac")
    encode(tmp_path / "said.webm", audio, "libopus")
    scored = [run(file, "--reference", "7", "--json")["rewards"] for file in sorted(tmp_path.iterdir())]
    assert [each["exact-match"] for each in scored] == [1] * 7
    acoustic = [each["acoustic"] for each in scored]
    assert 0.8 < min(acoustic) <= max(acoustic) < min(acoustic) + 0.03
