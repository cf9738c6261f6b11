from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mindpace.training.llt import signals
from mindpace.training.llt.reading import by_ear, continued, says_yes, sections
from mindpace.training.retrying import Dropped

LABELS = ("Thought", "Reply")


@pytest.mark.parametrize(
    "written",
    [
        "Thought: One.\nTwo.\nReply: High.",
        "Sure!\r\n\r\n**THOUGHT:**\r\nOne.\r\n\r\nTwo.\r\n## reply: High.\r\n",
        "Thought: a draft\nReply: Low.\nThought: One.\nTwo.\nReply: High.",
        "<answer>Thought: One.\nTwo.\nReply: High.</answer>",
        "<thought>One.\nTwo.</thought><reply>High.",
        "```text\nThought: One.\n> Two.\nReply: High.\n```",
    ],
)
def test_small_faults_of_form_are_mended(written):
    assert sections(written, LABELS) == ["One.\nTwo.", "High."]


@pytest.mark.parametrize(
    "written",
    ["", "Thought: One.", "Thought:\nReply: High.", "Thought: A\nReply: B\nReply: C", "Thought: A\n> Reply: B"],
)
def test_a_missing_or_doubled_part_is_dropped(written):
    with pytest.raises(Dropped, match="format"):
        sections(written, LABELS)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.lists(st.sampled_from(["Thought:", "\nReply:", "<reply>", "</think>", "\n", "*", "\x1b"]) | st.text(max_size=4))
)
def test_any_text_gives_whole_printable_parts_or_is_dropped(pieces):
    with suppress(Dropped):
        parts = sections("".join(pieces), LABELS)
        assert len(parts) == 2 and all(line and line.isprintable() for part in parts for line in part.split("\n"))


def test_only_a_plain_yes_passes():
    verdicts = ["yes", "**Yes**, it is.", "no", "yes or no", "yesterday", "not yes"]
    assert [says_yes(each) for each in verdicts] == [True, True, False, False, False, False]


def test_mentions_of_the_description_are_mended_if_few():
    assert by_ear("The audio description notes a hum.", "Why?") == "The recording reveals a hum."
    assert by_ear("That description fits.", "Which description fits?") == "That description fits."
    for thought in ("The caption, the spectrogram and the description agree.", "The given answer is a hum."):
        with pytest.raises(Dropped):
            by_ear(thought, "Why?")


@pytest.mark.parametrize("written", ["it hums.", "Wait, it hums.", "It is low.\nwait... It hums.", "Wait\nIt hums."])
def test_a_continuation_has_its_cue_once(written):
    assert continued("It is low.", "Wait", written) == "Wait. It hums."


def test_measurements_find_the_time_level_and_pitch_of_two_tones():
    def tone(hertz, level):
        phase = 2 * np.pi * hertz * np.arange(8000) / 16_000
        return level * sum(np.sin(phase * harmonic) / harmonic for harmonic in range(1, 6))

    audio = np.concatenate([tone(120, 0.3), np.zeros(8000), tone(240, 0.03)]).astype(np.float32)
    first, second = (line.split() for line in signals.timeline(audio).splitlines())
    assert (first[:3], second[:3]) == (["0.00", "to", "0.50"], ["1.00", "to", "1.50"])
    assert int(first[7]) - int(second[7]) == pytest.approx(20, abs=1.5) and int(first[-2]) == pytest.approx(120, abs=4)
    assert "flatness is 0.00" in signals.measurements(audio, "")


@pytest.mark.parametrize(
    "audio", [np.zeros(1), np.zeros(16_000), np.full(3, 0.5), np.random.default_rng(0).random(900)]
)
def test_odd_clips_are_described_too(audio):
    audio = audio.astype(np.float32)
    text = signals.measurements(audio, "Hello") + signals.timeline(audio)
    assert text.startswith("It lasts") and "nan" not in text and "inf" not in text
