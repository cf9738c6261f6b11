"""The thinker and the speaker, on a model that spells out a script."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mindpace.core.conversation import Message
from mindpace.core.steps import finish
from mindpace.core.tools import Offer, Tool
from mindpace.formulation.forethought import whole_clauses
from mindpace.formulation.local_source import LocalDecode, LocalSource, likeliest
from mindpace.formulation.markup import Lead
from mindpace.formulation.question import Question
from mindpace.runtime.brains import Brains
from mindpace.runtime.config import Config
from mindpace.runtime.mind import Mind
from tests.scripted import ScriptedModel, byte_chat, thinker

ASKED = "3 bags of 4, less 5?"
THOUGHT = "The bags hold 3 * 4 = 12 in all.\nThat leaves 12 - 5 = 7 of them."
OPENING, ANSWER = "First, 3 bags.", "That leaves 7."


def mind_with(reply, capacity=4096, **settings):
    model = ScriptedModel(capacity)
    model.reply = reply
    return model, Mind(Brains(None, None, model, None), Config(**settings))


def start(mind, mode, limit=None):
    return mind.writer(finish(mind.read(Question("", (Message("a", "user", ASKED),), think=mode, max_tokens=limit))))


def write_all(writer, buffered=lambda writer: len(writer.text) / 15):
    """Each piece of text, with the thought as it stood then."""
    pieces = []
    while not writer.done:
        if piece := finish(writer.write(buffered(writer))):
            pieces.append((piece, writer.thought))
    assert "".join(piece for piece, _ in pieces) == writer.text
    return pieces


@pytest.mark.parametrize(
    ("mode", "thought_before_speech"),
    [("speak-first", ""), ("think-first", THOUGHT.splitlines()[0] + "\n"), ("full", THOUGHT + "\n")],
)
def test_the_modes_differ_in_when_they_start_and_agree_on_the_reply(mode, thought_before_speech):
    writer = start(mind_with(thinker(THOUGHT, OPENING, ANSWER))[1], mode)
    pieces = write_all(writer)
    assert pieces[0][1] == thought_before_speech
    assert (writer.text, writer.thought.strip(), writer.cut_short) == (f"{OPENING} {ANSWER}", THOUGHT, False)


def test_off_answers_directly():
    writer = start(mind_with(thinker(THOUGHT, OPENING, ANSWER, direct="It is 9."))[1], "off")
    write_all(writer)
    assert (writer.text, writer.thought) == ("It is 9.", "")


def test_an_ordinary_reply_costs_nothing_more_in_any_mode():
    costs = set()
    for mode in ("off", "speak-first", "full"):
        model, mind = mind_with("Fine, thanks.")
        write_all(writer := start(mind, mode))
        costs.add((writer.text, model.computed))
    assert len(costs) == 1


def test_thinking_goes_on_in_the_speakers_passes_unless_playback_would_run_dry():
    for buffered, thinks_meanwhile in ((0.1, False), (0.4, True)):
        writer = start(mind_with(thinker(THOUGHT, OPENING, ANSWER))[1], "speak-first")
        while writer.text != OPENING:
            finish(writer.write(buffered))
        assert len(writer.thought) == (len(OPENING) + 1 if thinks_meanwhile else 0)


def test_an_answer_that_the_thought_has_not_reached_is_held_back():
    def hasty(text):
        lead, closed, _ = text.partition("</think>\n")
        if not closed:
            return f"<think>\n{THOUGHT}\n</think>\n"
        return f"{lead}{closed}That leaves {'99' if lead.endswith('...' + chr(10)) else '7'} sweets."

    writer = start(mind_with(lambda _: hasty)[1], "speak-first")
    pieces = write_all(writer, lambda _: 0)
    assert writer.text == "That leaves 7 sweets."
    assert next(thought for piece, thought in pieces if "7" in piece).strip() == THOUGHT


def test_a_late_thought_gives_a_segment_for_each_step_only_when_playback_is_short():
    def chatty(text):
        lead, closed, said = text.partition("</think>\n")
        if not closed:
            return f"<think>\n{THOUGHT}\n</think>\n"
        if lead.endswith("...\n"):
            return f"{lead}{closed}{OPENING}{' That is 12.' if '12' in lead else ''}"
        return f"{lead}{closed}{OPENING}{' That is 12.' if 'is 12' in said else ''} {ANSWER}"

    for buffered, expected in ((0, f"{OPENING} That is 12. {ANSWER}"), (5, f"{OPENING} {ANSWER}")):
        write_all(writer := start(mind_with(lambda _: chatty)[1], "speak-first"), lambda _, seconds=buffered: seconds)
        assert writer.text == expected


@pytest.mark.parametrize("mode", ["speak-first", "full"])
def test_an_endless_thought_is_cut_and_answered(mode):
    writer = start(mind_with(thinker("again " * 200, OPENING, ANSWER), thought_tokens=50)[1], mode)
    write_all(writer)
    assert (writer.text, len(writer.thought)) == (f"{OPENING} {ANSWER}", 50 - len("<think>\n"))


@pytest.mark.parametrize("mode", ["speak-first", "full"])
def test_the_token_limit_counts_the_reply_and_not_the_thought(mode):
    writer = start(mind_with(thinker(THOUGHT, OPENING, ANSWER))[1], mode, limit=9)
    write_all(writer)
    assert (writer.text.strip(), writer.cut_short) == ("First, 3", True)


@pytest.mark.parametrize("foreseen", [THOUGHT, THOUGHT[:20] + "something else", "Wrong from the start."])
def test_a_thought_begun_while_the_caller_spoke_saves_passes_and_changes_nothing(foreseen):
    def steps(early):
        _, mind = mind_with(lambda asked: thinker(THOUGHT if asked == ASKED else foreseen, OPENING, ANSWER)(asked))
        if early:
            finish(mind.prepare(Question("", (), think="full"), Message("a", "user", "3 bags of 4, less"), trim=False))
        writer, count = start(mind, "full"), 0
        while not writer.done:
            finish(writer.write(0))
            count += 1
        assert (writer.text, writer.thought.strip()) == (f"{OPENING} {ANSWER}", THOUGHT)
        return count

    held = next(
        (index for index, pair in enumerate(zip(THOUGHT, foreseen, strict=False)) if len({*pair}) > 1), len(THOUGHT)
    )
    assert steps(early=False) - steps(early=True) == pytest.approx(held * 16 / 17, abs=2)


@pytest.mark.parametrize(
    ("words", "clauses"),
    [("I have 3.5 kilos", ""), ("I have 3. If I eat 1, how", "I have 3. If I eat 1."), ("", "")],
)
def test_thinking_ahead_waits_for_a_whole_clause(words, clauses):
    assert whole_clauses(words) == clauses


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.sampled_from(["off", "speak-first", "think-first", "full"]),
    st.lists(st.sampled_from([0, 0.4, 3, math.inf]), min_size=1, max_size=5),
    st.integers(0, 60),
    st.integers(0, 60),
)
def test_whatever_the_lengths_and_the_playback_no_thought_is_spoken_and_the_cache_holds(mode, buffers, steps, words):
    script = thinker("SECRET.\n" * steps + "SECRET.", OPENING, "word " * words + "end.")
    writer = start(mind_with(script, capacity=330)[1], mode)
    write_all(writer, lambda writer: buffers[writer.tokens % len(buffers)])
    assert not set("SECRT<>") & set(writer.text)
    assert writer.cut_short or writer.text.endswith(("end.", "No idea."))


def test_tags_that_are_control_tokens_still_keep_the_thought_unsaid():
    chat = byte_chat(special=["<think>", "</think>"])
    decode = LocalDecode(chat, [], limit=100, capacity=100, offer=Offer(), choose=likeliest)
    for token in [*chat.markup("<think>secret</think>Yes."), chat.end_of_reply]:
        decode.take(np.eye(chat.tokenizer.get_vocab_size())[[token]])
    assert (decode.thought, decode.text, decode.done) == ("secret", "Yes.", True)


def test_the_ends_of_both_tags_cost_no_pass():
    chat, given = byte_chat(), []
    decode = LocalDecode(chat, given, limit=100, capacity=100, offer=Offer(), choose=likeliest)
    for token in [*chat.markup("<think1<2</think"), *chat.encode("Yes."), chat.end_of_reply]:
        decode.take(np.eye(chat.tokenizer.get_vocab_size())[[token]])
    assert (decode.thought, decode.text) == ("1<2", "\nYes.")
    assert chat.tokenizer.decode(given) == "<think>\n1<2</think>\nYes."


def test_the_speaker_may_not_stop_before_it_has_spoken_from_the_whole_thought():
    chat = byte_chat()
    logits = np.zeros((1, chat.tokenizer.get_vocab_size()))
    logits[0, [chat.end_of_reply, *chat.encode("S")]] = 2, 1
    for finished, text in ((True, "S"), (False, "")):
        decode = LocalSource(chat, None, [], 100, Offer()).start(Lead("It is 7.", finished, "That is 12."), 100)
        decode.take(logits.copy())
        assert decode.text == text


@pytest.mark.parametrize(("chance", "text"), [(0.4, "A"), (0.6, "")])
def test_a_call_is_opened_only_if_it_is_likelier_than_all_words_together(chance, text):
    chat = byte_chat()
    logits = np.full((1, chat.tokenizer.get_vocab_size()), -np.inf)
    logits[0, chat.encode("<AB")] = np.log([chance, (1 - chance) * 0.6, (1 - chance) * 0.4])
    source = LocalSource(chat, None, [], 100, Offer((Tool(name="act"),)), logits)
    finish(source.advance({"speaker": (decode := source.start(None, 100))}))
    assert decode.text == text
