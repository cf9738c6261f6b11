from dataclasses import replace

import pytest

from mindpace.core.conversation import Message
from mindpace.core.tools import Offer
from mindpace.errors import MindpaceError
from mindpace.formulation.question import Question
from mindpace.runtime.brains import Brains
from mindpace.runtime.config import Config
from mindpace.runtime.mind import Mind
from mindpace.runtime.reply import Reply, Request
from mindpace.training.latency.held_out import held_out_errors
from mindpace.training.latency.model import check_enough, fit
from mindpace.training.latency.window import Window
from tests.line import dial
from tests.scripted import Loudness, ScriptedModel, ToneRecogniser, ToneVoice, scripted_server, thinker, tones
from tests.training.latency.records import FIXED_MS, FORESEEN_MS, FORK_MS, TOKEN_MS, WAIT_MS, turns, work


@pytest.mark.parametrize("stalls", [0, 0.15])
def test_the_costs_are_recovered_though_some_turns_stall(stalls):
    model = fit(turns(600, stalls=stalls))
    full = FIXED_MS + 53 * TOKEN_MS
    assert model.first_packet_ms(work(50)) == pytest.approx(full, rel=0.03)
    assert model.first_packet_ms(work(50, foreseen=30)) == pytest.approx(full - 30 * (TOKEN_MS - FORESEEN_MS), rel=0.04)
    assert model.first_packet_ms(work(50, "think-first")) - model.first_packet_ms(work(50)) == pytest.approx(
        FORK_MS, 0.3
    )
    assert model.first_packet_ms(work(200)) == pytest.approx(FIXED_MS + 203 * TOKEN_MS, rel=0.04)


def test_a_thought_that_fits_in_the_wait_is_free():
    model = fit(turns(600))
    assert model.first_packet_ms(work(0)) == model.first_packet_ms(work(6)) == pytest.approx(WAIT_MS, rel=0.05)
    assert model.first_packet_ms(work(15)) > 1.2 * WAIT_MS


@pytest.mark.parametrize("seed", range(4))
def test_shorter_thoughts_than_any_recorded_still_pay(seed):
    model = fit(turns(100, seed=seed, thoughts=(40, 90)))
    assert model.wait_ms == 0
    assert model.first_packet_ms(work(20)) < model.first_packet_ms(work(30)) - 8 * TOKEN_MS


def test_a_prompt_longer_than_any_recorded_costs_as_the_longest():
    slowed = [replace(turn, ready_ms=turn.ready_ms * turn.work.input_tokens / 60) for turn in turns(200)]
    model = fit([replace(turn, first_packet_ms=turn.ready_ms) for turn in slowed])
    short, longest, beyond = (model.first_packet_ms(work(40, input_tokens=size)) for size in (50, 69, 5000))
    assert 1.2 * short < longest == beyond


def test_the_held_out_error_is_the_noise_and_beats_a_constant():
    errors = held_out_errors(turns(300))
    assert 0.025 < errors.model.median.value < errors.model.mean < 0.06
    assert 0.025 < errors.work.mean < errors.model.mean
    assert errors.constant.mean > 0.3


def test_held_out_turns_take_no_part_in_their_fit():
    usual = turns(80, thoughts=(20, 60))
    slower = [replace(turn, ready_ms=2 * turn.ready_ms, first_packet_ms=2 * turn.ready_ms) for turn in usual[:20]]
    marked = [replace(turn, work=replace(turn.work, input_tokens=900)) for turn in slower]
    assert fit(usual + marked).first_packet_ms(marked[0].work) == pytest.approx(marked[0].first_packet_ms, rel=0.2)
    assert held_out_errors(usual + marked).model.p90 > 0.35


def test_too_few_or_too_alike_turns_are_refused():
    with pytest.raises(MindpaceError, match="needs 30 spoken turns, and has 29"):
        check_enough(turns(29))
    with pytest.raises(MindpaceError, match="too alike"):
        check_enough(turns(100, thoughts=(0, 2)) + turns(2, thoughts=(50, 60)))


async def test_a_served_turn_tells_what_was_written_before_its_first_sound():
    thought, window = "Work it out.\nWork some more.", Window()
    with scripted_server() as server:
        server.model.reply = thinker(thought, "The station.", "It is north.")
        async with dial(server.url) as line:
            for think in ("speak-first", "think-first", "full"):
                await line.update(mindpace={"think": think})
                await line.speak(tones("0.2 where is the station 1.5"))
                await line.response()
            await line.write("hello")
    for record in server.records:
        window.add(record.model_dump_json().encode())
    at_once, after_a_step, after_all = (turn.work for turn in window.turns())
    assert at_once.before.thought_tokens == len("<think>\n")  # The scripted model has a token for each byte.
    assert after_a_step.before.thought_tokens == len("<think>\nWork it out.\n")
    assert after_all.before.thought_tokens >= len(f"<think>\n{thought}\n</think>")
    assert [work.forks for work in (at_once, after_a_step, after_all)] == [True, True, False]
    assert 0 < after_all.before.reply_tokens < len("The station. It is north.")
    assert (after_all.before.phrase_ms, window.unsuited) == (400, 1)


def test_what_was_thought_ahead_is_told_apart():
    def before_sound(*, ahead):
        brains = Brains(Loudness(), ToneRecogniser(), ScriptedModel(), ToneVoice())
        brains.language_model.reply = lambda asked: thinker(f"Work it out.\n{len(asked)}", "So.", "North.")(asked)
        mind, turn = Mind(brains, Config()), Message("turn", "user", "Hello, where is it?")
        if ahead:
            so_far = replace(turn, text="Hello, where")
            list(mind.prepare(Question("Be brief.", (), Offer(), "full", None), so_far, trim=False))
        reply = Reply(mind, brains.voice, Request(Question("Be brief.", (turn,), Offer(), "full", None)))
        list(reply.steps())
        return reply.before_sound

    cold, warm = before_sound(ahead=False), before_sound(ahead=True)
    assert (cold.foreseen_tokens, warm.foreseen_tokens) == (0, len("Work it out.\n"))
    assert cold.thought_tokens == warm.thought_tokens
