import json
import re

import numpy as np
import pytest

from mindpace.audio.files import write_audio
from mindpace.benchmarks.barge_in.built_in import built_in, recorded, written_phrases
from mindpace.benchmarks.barge_in.scenario_files import read_scenarios
from mindpace.benchmarks.barge_in.scenarios import KINDS, SPOKEN
from mindpace.benchmarks.room import Echo
from mindpace.errors import MindpaceError
from tests.mock_server import silence, tone

FILE = """[[scenario]]
name = "stop"
kind = "echo-interruption"
audio = "clips/stop.wav"
after_ms = 700
gain_db = -20
echo_delay_ms = 300
"""


@pytest.fixture
def path(tmp_path):
    write_audio(tmp_path / "clips/stop.wav", np.concatenate([silence(1), tone(0.5), silence(0.3)]), 24_000)
    write_audio(tmp_path / "hush.wav", silence(1), 24_000)
    return tmp_path / "mine.toml"


@pytest.mark.parametrize(
    "text",
    [
        FILE,
        "\ufeff" + FILE.replace("\n", "\r\n"),
        FILE.upper().replace('"STOP"', '"stop"'),
        FILE.replace("echo-interruption", " Echo interruption").replace("after_", "After-").replace("/", "\\\\"),
    ],
)
def test_a_scenario_in_any_usual_form(path, text):
    path.write_bytes(text.encode())
    (scenario,) = read_scenarios(path)
    assert (scenario.name, scenario.kind, scenario.after) == ("mine/stop", "echo-interruption", 0.7)
    assert (scenario.onset, scenario.end, scenario.echo) == (0.05, 0.55, Echo(300, 18))
    assert scenario.samples.max() == pytest.approx(0.03, abs=1e-4)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("700", "", "not TOML: .*line 5"),
        (FILE, "", "key scenario: expected one or more"),
        ("[[scenario]]", "[scenario]", "key scenario: expected one or more"),
        ("[[scenario]]", "[[scenarios]]", "key 'scenarios': unknown; use scenario"),
        ("after_ms", "aftr_ms", "scenario 1, key 'aftr_ms': unknown; use after_ms"),
        ("gain_db", "After_ms", "key after_ms: written in two spellings"),
        ("700", '"soon"', "key after_ms: .*integer, not 'soon'"),
        ("300", "true", "key echo_delay_ms: .*integer"),
        ("-20", "nan", "key gain_db: .*finite"),
        ('kind = "echo-interruption"', "", "key kind: missing"),
        ("echo-interruption", "shout", "key kind: 'shout' is not a kind"),
        ("echo-interruption", "one-word", "key echo_delay_ms: it has no meaning for the kind one-word"),
        ('audio = "clips/stop.wav"', "", "key text or audio: missing"),
        ("clips/stop", "gone", "key audio: cannot read .*gone.wav"),
        ("clips/stop", "hush", "key audio: it holds no speech"),
        ('audio = "clips/stop.wav"', 'text = "a [1] b [2] c"', "key text: expected at most one pause"),
        ('audio = "clips/stop.wav"', 'text = "No"\nvoice = "hal"', "key voice: 'hal' is unknown"),
        (FILE, FILE + FILE, "scenario 2, key name: another scenario"),
    ],
)
def test_a_wrong_file_gets_one_line_with_file_key_and_cause(path, old, new, cause):
    path.write_text(FILE.replace(old, new))
    with pytest.raises(MindpaceError, match=rf"\A{re.escape(str(path))}.*{cause}.*\Z"):
        read_scenarios(path)


def test_recordings_are_sorted_by_their_transcripts(tmp_path):
    transcripts = {"a.wav": "six", "b.wav": "nine", "c.wav": "not that one"}
    for name in transcripts:
        write_audio(tmp_path / name, np.concatenate([tone(0.5), silence(0.2)]), 24_000)
    with pytest.raises(MindpaceError, match=r"a\.wav needs a transcript"):
        list(recorded(tmp_path, KINDS, 5, seed=0))
    rows = [json.dumps({"file_name": name, "transcript": text}) for name, text in transcripts.items()]
    (tmp_path / "metadata.jsonl").write_text("\n".join(rows))
    assert sorted((s.kind, s.text, bool(s.echo)) for s in recorded(tmp_path, KINDS, 5, seed=0)) == [
        ("echo-interruption", "not that one", True),
        ("interruption", "not that one", False),
        ("one-word", "nine", False),
        ("one-word", "six", False),
    ]
    assert len(list(recorded(tmp_path, ["one-word"], 1, seed=0))) == 1


@pytest.mark.parametrize("kind", SPOKEN)
def test_forty_different_phrases_of_each_kind(kind):
    phrases = written_phrases(kind)
    assert len({request.text for _, request in phrases}) >= 40
    assert len({voice for voice, _ in phrases}) >= 5
    assert {500 <= request.pause_ms <= 1200 for _, request in phrases} == {kind == "hesitation"}


@pytest.mark.parametrize("kind", ["noise", "echo", "silence"])
def test_synthesised_cases_follow_the_seed(kind):
    first, again, other = ([s.fingerprint for s in built_in(kind, seed)] for seed in (0, 0, 1))
    assert first == again != other
    assert len(set(first)) == 40


def test_the_ranges_of_echo_and_the_length_of_silence():
    echoes = {(scenario.echo.delay_ms, scenario.echo.loss_db) for scenario in built_in("echo", 0)}
    assert {(40, 10), (600, 10), (40, 30), (600, 30)} <= echoes
    silences = built_in("silence", 0)
    assert sum(scenario.end for scenario in silences) == 600
    assert all(np.abs(s.samples).max() <= 1 and not s.samples[-24_000:].any() for s in silences)


@pytest.mark.models
def test_text_is_spoken(path):
    path.write_text('[[scenario]]\nkind = "hesitation"\ntext = "Call my [900] brother."\nvoice = "LJSpeech"')
    (scenario,) = read_scenarios(path)
    assert np.diff(np.flatnonzero(np.abs(scenario.samples) > 1e-3)).max() / 24_000 == pytest.approx(0.9, abs=0.03)
