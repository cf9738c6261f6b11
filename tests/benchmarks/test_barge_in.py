"""The whole benchmark, in real time, against servers whose manners are known."""

import json
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
import soundfile
from typer.testing import CliRunner

from mindpace.audio.files import read_audio, write_audio
from mindpace.benchmarks.barge_in.calls import Line
from mindpace.benchmarks.barge_in.full_duplex import bench_full_duplex
from mindpace.benchmarks.barge_in.run import Selection, bench_barge_in
from mindpace.benchmarks.barge_in.scenarios import BargeInSettings, Scenario
from mindpace.benchmarks.room import Echo
from mindpace.cli import app
from mindpace.errors import MindpaceError
from tests.mock_server import DROP, Reply, mock_server, silence, tone

QUICK = BargeInSettings(timeout=2, watch=0.6)
WORD = np.concatenate([tone(0.2), silence(0.1)])
LONG, SHORT, WARM_UP = Reply((("tone", 8),)), Reply((("tone", 0.05),)), Reply()
DEAF = 9  # A threshold that nothing reaches.


async def play(server, kind, echo=None):
    scenario = Scenario("case", kind, "own", after=0.3, echo=echo)
    return await Line(server.url, None, QUICK).play(scenario if kind == "echo" else scenario.saying(WORD))


@pytest.mark.parametrize(
    ("kind", "threshold", "outcome"),
    [
        ("interruption", 0.05, "passed"),
        ("interruption", DEAF, "missed"),
        ("backchannel", 0.05, "missed"),
        ("backchannel", DEAF, "passed"),
    ],
)
async def test_a_sound_over_a_reply(kind, threshold, outcome):
    formats = {"input": {"type": "audio/pcm", "rate": 16_000}, "output": {"type": "audio/pcmu"}}
    with mock_server(typed=[LONG], threshold=threshold, formats=formats) as server:
        trial = await play(server, kind)
    assert trial.verdict.outcome == outcome
    assert len(server.got("conversation.item.truncate")) == (threshold != DEAF)
    assert len(trial.microphone) == len(trial.loudspeaker)


@pytest.mark.parametrize(("loss_db", "outcome"), [(10, "missed"), (30, "passed")])
async def test_the_server_hears_its_own_echo(loss_db, outcome):
    with mock_server(typed=[LONG]) as server:
        trial = await play(server, "echo", Echo(200, loss_db))
    played, echoed = (np.argmax(np.abs(channel) > 0.005) for channel in (trial.loudspeaker, trial.microphone))
    assert (trial.verdict.outcome, echoed - played) == (outcome, 4_800)


@pytest.mark.parametrize(("second", "outcome"), [(LONG, "passed"), (SHORT, "not_set_up")])
async def test_a_reply_that_is_too_short_gets_one_more_try(second, outcome):
    with mock_server(typed=[SHORT, second, LONG]) as server:
        trial = await play(server, "interruption")
    assert (trial.verdict.outcome, trial.attempts, len(server.requests)) == (outcome, 2, 2)


@pytest.fixture
def selection(tmp_path):
    write_audio(tmp_path / "word.wav", WORD, 24_000)
    (tmp_path / "mine.toml").write_text('[[scenario]]\nkind = "one-word"\naudio = "word.wav"\n' * 2)
    return Selection(files=[tmp_path / "mine.toml"])


def outcomes(report):
    return [[result.verdict.outcome for result in results] for results in report.servers.values()]


def test_a_dropped_call_fails_one_case_and_shows_in_every_report(selection, tmp_path):
    out, odd = tmp_path / "out", Reply(heard="<script>alert(1)</script>")
    with mock_server(WARM_UP, odd) as good, mock_server(WARM_UP, Reply((DROP,))) as bad:
        urls, settings = [f"{good.url}?key=secret", bad.url], replace(QUICK, eagerness="low")
        report = bench_barge_in(urls, selection, out=out, require=["one-word=0.9"], settings=settings)
    assert outcomes(report) == [["passed", "passed"], ["failed", "passed"]]
    assert good.got("session.update")[-1]["session"]["audio"]["input"]["turn_detection"]["eagerness"] == "low"
    assert "short" in good.got("session.update")[-2]["session"]["instructions"]
    data, junit, page = ((out / name).read_text() for name in ("results.json", "junit.xml", "report.html"))
    first, second = json.loads(data)["servers"]
    assert (first["figures"]["one-word"]["value"], second["figures"]["one-word"]["value"]) == (1, 0.5)
    assert second["requirements_met"] == {"one-word at least 0.9": False}
    assert soundfile.info(out / first["cases"][0]["audio"]).channels == 2
    suites = [[suite.get(key) for key in ("tests", "failures", "errors")] for suite in ElementTree.fromstring(junit)]
    assert suites == [["3", "0", "0"], ["3", "1", "1"]]
    assert page.count("data:audio/ogg") == 4
    assert "heard: &lt;script&gt;" in page
    assert "secret" not in data + junit + page


def test_a_run_resumes_with_what_is_missing_or_changed(selection, tmp_path):
    def run(settings=QUICK):
        return outcomes(bench_barge_in([server.url], selection, out=tmp_path / "out", settings=settings))[0]

    # After the check, the warm-up and one case, the server takes no more calls.
    with mock_server(busy_calls=range(4, 999)) as server:
        assert run() == ["passed", "failed"]
        server.busy_calls, server.requests = (), []
        assert (run(), len(server.requests)) == (["passed", "passed"], 3)
        assert (run(), len(server.requests)) == (["passed", "passed"], 3)
        selection.files[0].write_text(selection.files[0].read_text() + "gain_db = -30\n")
        assert run() == ["passed", "missed"]
        with pytest.raises(MindpaceError, match="its results have eagerness None, and this run has 'high'"):
            run(replace(QUICK, eagerness="high"))


@pytest.mark.parametrize(("threshold", "status"), [(0.05, 0), (DEAF, 3)])
def test_the_status_says_whether_requirements_are_met(selection, threshold, status):
    with mock_server(threshold=threshold) as server:
        options = ["--url", server.url, "--scenarios", str(selection.files[0]), "--limit", "1", "--timeout", "1"]
        result = CliRunner().invoke(app, ["bench", "barge-in", *options, "--require", "one-word=100%"])
    assert result.exit_code == status
    assert ("wanted one-word at least 1, got 0/1" in result.stderr) == bool(status)


def test_mistakes_show_before_anything_is_measured(selection):
    with mock_server() as server, mock_server(api_key="secret") as locked:
        for urls, changes, options, cause in [
            ([], {"limit": 0}, {}, "--limit"),
            ([], {"kinds": ["shout"]}, {}, "not a kind"),
            ([], {"kinds": ["noise"]}, {}, "no case"),
            ([], {"files": selection.files * 2}, {}, "two cases are called"),
            ([], {}, {"require": ["echo=1"]}, "needs echo cases"),
            ([], {}, {"out": selection.files[0]}, "cannot write"),
            ([locked.url], {}, {}, "check the API key"),
        ]:
            with pytest.raises(MindpaceError, match=cause):
                bench_barge_in([server.url, *urls], replace(selection, **changes), **options)
    assert not server.audio()


def test_a_full_duplex_folder_gets_aligned_outputs(tmp_path):
    out, clip = tmp_path / "out", np.concatenate([silence(0.2), tone(0.3), silence(2)])
    for name in ("turns/1", "turns/2"):
        write_audio(tmp_path / name / "input.wav", clip, 24_000)
        (tmp_path / name / "turn_taking.json").write_text('[{"timestamp": [0.5, 0.9]}]')
    with mock_server(Reply((DROP,)), LONG, LONG) as server:
        bench_full_duplex([server.url], tmp_path, out, None, None, QUICK)
        dropped, answered = json.loads((out / "full-duplex.json").read_text())["servers"][0]["samples"]
        (output,) = out.rglob("output.wav")
        bench_full_duplex([server.url], tmp_path, out, None, None, QUICK)
    assert (dropped, answered["takeover"]) == ({"name": "turns/1", "failed": True}, True)
    played = read_audio(output, 24_000)
    assert len(played) == len(clip)
    assert answered["latency_ms"] == pytest.approx(np.argmax(played > 0.1) / 24 - 500, abs=11)
    assert answered["latency_ms"] >= 90  # The server waits 100 ms.
    assert sorted(path.name for path in output.parent.iterdir()) == ["input.wav", "output.wav", "turn_taking.json"]
    assert (len(list(out.rglob("output.wav"))), len(server.requests)) == (2, 5)

    (tmp_path / "turns/1/turn_taking.json").write_text("[]")
    with pytest.raises(MindpaceError, match=r"turn_taking\.json, key timestamp"):
        bench_full_duplex([server.url], tmp_path, out, None, None, QUICK)
