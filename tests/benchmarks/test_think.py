"""The think benchmark, on scripted models."""

import json
import math

import numpy as np
import pytest

from mindpace.audio.files import write_audio
from mindpace.benchmarks.cases import Case
from mindpace.benchmarks.latency.turns import Exchange
from mindpace.benchmarks.think.live import judge
from mindpace.benchmarks.think.playback import Playback, Rates
from mindpace.benchmarks.think.problems import Problem
from mindpace.benchmarks.think.results import Result
from mindpace.benchmarks.think.run import Plan, bench_think
from mindpace.benchmarks.think.simulated import simulate
from mindpace.benchmarks.think.summary import MODES, compare, summarise
from mindpace.benchmarks.timeline import Timeline
from mindpace.clients.events import ReplyAudio, ReplyDone, ReplyStarted, ReplyText
from mindpace.core.steps import finish
from mindpace.errors import MindpaceError
from mindpace.runtime.brains import Brains
from mindpace.runtime.config import Config
from mindpace.training.evaluation.answering import Answerer
from mindpace.training.evaluation.scoring import Reply
from mindpace.training.rows import Row, Turn, write_rows
from tests.scripted import Loudness, ScriptedModel, ToneRecogniser, ToneVoice, scripted_server, thinker, tones

THOUGHT = "3*4=12\n12+5=17\n17+0=17\n17*1=17"
PACED = thinker(THOUGHT, "Count the penguins.", "There are 17 here.", direct="There are 15.")
ROW = Row(id="a", messages=(Turn(role="user", content="hello penguins"),), answer="17")
CASE = Case("a", tones("hello penguins 0.1"), 0.4, "hello penguins")


def scripted(reply=PACED):
    model = ScriptedModel()
    model.reply = reply
    return Brains(Loudness(), ToneRecogniser(), model, ToneVoice())


def filling(message):
    """Like `PACED`, but it fills a wait with a second sentence."""

    def whole(text):
        lead, _, _ = text.partition("</think>\n")
        if "</think>\n" in text and lead.endswith("7\n...\n"):
            return f"{lead}</think>\nCount the penguins. Nearly there."
        if "Nearly" in text:
            return f"{lead}</think>\nCount the penguins. Nearly there." + ("" if "..." in lead else " It is 17.")
        return thinker(THOUGHT + "\n17-0=17" * 3, "Count the penguins.", "It is 17.")(message)(text)

    return whole


@pytest.mark.parametrize("tokens_per_second, middle", [(1000, ""), (10, "Nearly there. ")])
def test_a_late_thought_causes_another_segment(tokens_per_second, middle):
    answerer = Answerer(scripted(filling), Config())
    [result] = simulate(answerer, Problem(ROW, CASE), ["speak-first"], Rates(tokens_per_second, 15, 0.3))
    assert result.reply.text == f"Count the penguins. {middle}It is 17."


@pytest.mark.parametrize("reply, rates", [(PACED, Rates(1000, 15, 0.3)), (filling, Rates(10, 15, 0.3))])
def test_sharing_work_between_modes_changes_no_reply(reply, rates):
    shared, apart = (Answerer(scripted(reply), Config()) for _ in range(2))
    replies = [result.reply for result in simulate(shared, Problem(ROW, CASE), MODES, rates)]
    heard = apart.hear(tones("hello penguins", 16_000))
    readings = (finish(apart.mind.read(apart.first_turn(heard, mode))) for mode in MODES)
    assert replies == [apart.write(apart.mind.writer(reading), Playback(rates).buffered) for reading in readings]
    assert shared.brains.language_model.computed < apart.brains.language_model.computed
    assert len(shared.brains.recogniser.clips) == 1


def test_the_answer_is_timed_at_its_word_in_the_last_reply():
    def packet(reply):
        return ReplyAudio(reply, reply, np.full(12_000, 0.3, np.float32))

    timeline = Timeline()
    for at, event in [
        (0.1, ReplyStarted("early")),
        (0.2, packet("early")),
        (0.2, ReplyText("early", "It is 3.")),
        (0.7, ReplyDone("early", "cancelled")),
        (2.2, ReplyStarted("last")),
        (2.3, packet("last")),
        (2.3, ReplyText("last", "Is it 17?")),
        (3.0, packet("last")),  # 200 ms late.
        (3.0, ReplyText("last", " Yes,")),
        (3.4, packet("last")),  # It waits its turn.
        (3.4, ReplyText("last", " 17")),
        (3.9, packet("last")),
        (3.9, ReplyText("last", " birds.")),
        (3.9, ReplyDone("last", "completed")),
    ]:
        timeline.record(at, event, 24_000)
    result = judge(ROW, "full", Exchange(CASE, timeline, voiced_until=2))
    assert (result.right, result.cut_off) == (True, True)
    assert (result.first_packet_ms, result.answer_ms, result.longest_stall_ms) == (300, 1500, 200)


def test_modes_are_compared_on_shared_problems_and_a_miss_is_slow():
    def results(part, mode, rights, first=(), answer=()):
        return [
            Result(part, mode, str(n), "", "", "1", Reply(), right, False, *[*first[n : n + 1], *answer[n : n + 1]])
            for n, right in enumerate(rights)
        ]

    found = [
        *results("simulated", "off", [True] * 20 + [False] * 80 + [True] * 50),
        *results("simulated", "full", [True] * 70 + [False] * 30),
        *results("simulated", "speak-first", [True] * 60 + [False] * 40),
        *results("live", "off", [False] * 3, [200, 200, 900], [900, None, None]),
        *results("live", "full", [True] * 3, [900] * 3, [2000] * 3),
        *results("live", "speak-first", [True] * 3, [100, 250, None], [1000, 1500, None]),
    ]
    gain, share, first, answer = vars(compare(found)).values()
    assert (gain.value, share.value, first.value, answer.value) == pytest.approx((0.5, 0.8, 1.25, 0.75))
    assert (gain.low, gain.high) == pytest.approx((0.4, 0.6), abs=0.015)
    assert (share.low, share.high) == pytest.approx((0.68, 0.9), abs=0.02)
    assert first.high == summarise(found)["off"].times.answer_p50_ms.value == math.inf
    assert compare([each for each in found if each.mode != "full"]).gain_of_full_over_off is None


def test_parts_and_modes_merge_into_one_report(tmp_path, capsys):
    write_audio(clip := tmp_path / "clip.wav", CASE.samples, 24_000)
    spoken = (ROW.messages[0].model_copy(update={"audio": clip}),)
    write_rows(tmp_path / "rows.jsonl", [Row(id=name, messages=spoken, answer="17") for name in ("a", "../b")])
    out, data = tmp_path / "out", str(tmp_path / "rows.jsonl")

    bench_think(out, Plan(data, ["off"], live=0), {}, load=lambda _: scripted())
    bench_think(out, Plan(data, live=0), {}, load=lambda _: scripted())
    with scripted_server() as server:
        server.model.reply = PACED
        bench_think(out, Plan(data, ["off", "speak-first", "full"], live=1), {}, f"http://{server.url}", load=None)
    assert [len(prompt) for prompt in server.model.prompts] == [2] * len(server.model.prompts)  # No history.

    report = json.loads((out / "report.json").read_text())
    assert [report["modes"][mode]["accuracy"]["count"] for mode in MODES] == [0, 2, 2, 2]
    assert report["comparison"]["share_that_speak_first_keeps"]["value"] == 1
    live = {result["mode"]: result for result in report["results"] if result["part"] == "live"}
    assert {mode: result["right"] for mode, result in live.items()} == {"off": False, "speak-first": True, "full": True}
    assert live["full"]["reply"]["thought"].strip() == THOUGHT
    for mode, words_before in (("off", 2), ("full", 5)):  # A stall can only add time, and a packet holds up to 100 ms.
        assert live[mode]["answer_ms"] - live[mode]["first_packet_ms"] >= 200 * words_before - 110
    assert (out / "report.png").read_bytes().startswith(b"\x89PNG")
    assert "Gain of full over off, in points: +100.0" in capsys.readouterr().out

    with pytest.raises(MindpaceError, match="holds results with another model"):
        bench_think(out, Plan(data, live=0), {"model": "other"}, load=None)
    next(out.glob("cases/live-off-*")).write_text("{")
    with pytest.raises(MindpaceError, match="is damaged; delete it"):
        bench_think(out, Plan(data, simulated=0, live=0), {})


def test_mistakes_show_before_anything_runs(tmp_path):
    with pytest.raises(MindpaceError, match="there is no mode 'fast'"):
        Plan(modes=["fast"])
    with pytest.raises(MindpaceError, match="'tools-001' is not one question"):
        bench_think(tmp_path, Plan("tools"), {})
    with pytest.raises(MindpaceError, match="holds no results"):
        bench_think(tmp_path, Plan(simulated=0, live=0), {})
