import json
import re
from random import Random

import jsonschema
import pytest

from mindpace.core.numbers import numbers
from mindpace.errors import MindpaceError
from mindpace.formulation.markup import Lead
from mindpace.training.pace import mix, problems, segments
from mindpace.training.pace.wordings import as_transcribed
from mindpace.training.rows import Row, Turn
from tests.scripted import byte_chat

TURN = Turn(
    role="assistant",
    thought="3 * 4 = 12.\n12 + 2 = 14.\n14 - 5 = 9.",
    content="First, 3 bags. That leaves 9.",
    meanwhile=("That makes 14.",),
)


def test_every_template_gives_right_sums_and_ends_on_its_answer():
    random = Random(0)
    for template in problems.templates():
        row = problems.draw(template, random)
        reply = row.messages[-1]
        sums = re.findall(r"(\d+) ([-+*/]) (\d+) = (\d+)", reply.thought)
        assert len(sums) in (2, 3)
        assert all(problems.OPERATIONS[sign](int(a), int(b)) == int(result) for a, sign, b, result in sums)
        assert numbers(reply.content)[-1] == int(row.answer) == int(sums[-1][-1]), template


def test_calls_fit_the_tools_on_offer_and_held_out_tools_are_not_trained_on():
    trained, held_out = (mix.build(0, 300, 0, Random(0), held_out=held) for held in (False, True))
    for row in trained:
        schemas = {tool.name: tool.parameters for tool in row.tools}
        for call in filter(None, (turn.call for turn in row.messages)):
            jsonschema.validate(call.arguments, schemas[call.name])
    described = [{tool.description for row in rows for tool in row.tools} for rows in (trained, held_out)]
    assert described[1] and not described[0] & described[1]


def test_no_segment_runs_ahead_of_its_thought():
    found = {pair for seed in range(300) for pair in segments.segments(TURN, ["3 bags of 4"], Random(seed))}
    one, two = "3 * 4 = 12.", "3 * 4 = 12.\n12 + 2 = 14."
    opening, both = "First, 3 bags.", "First, 3 bags. That makes 14."
    assert found == {
        (Lead("", False), opening),
        (Lead(one, False), opening),
        (Lead(one, False, opening), ""),
        (Lead(two, False, opening), " That makes 14."),
        (Lead(two, False, both), ""),
        (Lead(one, False, both), ""),
        (Lead(TURN.thought, True, both), " That leaves 9."),
        (Lead("", True), "That leaves 9."),
    }


def test_a_reply_of_one_sentence_waits_for_the_whole_thought():
    turn = Turn(role="assistant", thought="Think.", content="Dr. Lee does.")
    assert segments.segments(turn, [], Random(0))[0] == (Lead("", False), "")


def test_only_the_assistants_tokens_are_learnt():
    chat = byte_chat()
    turns = (
        Turn(role="system", content="Hi."),
        Turn(role="user", content="<|end|>?"),
        Turn(role="assistant", content="No."),
    )
    (lesson,) = segments.lessons(chat, 4096, Row(messages=turns), Random(0))
    assert lesson.learnt == [*chat.encode("No."), chat.end_of_message]
    assert lesson.given.count(chat.end_of_message) == 2


def test_other_spellings_keep_the_numbers():
    text = "12 cakes cost 7 dollars, or 2.50 each. 3 are 20 percent off."
    spellings = {as_transcribed(text, Random(seed)) for seed in range(40)}
    assert "Twelve cakes cost $7, or 2.50 each. Three are 20% off." in spellings
    assert all(numbers(spelling) == [12, 7, 2.5, 3, 20] for spelling in spellings)


def test_gsm8k_is_read_in_the_templates_spelling(tmp_path):
    solved = {
        "question": "What is left?",
        "answer": "Pens cost 2x$30=$<<2*30=60>>60\nSo 90-60=<<90-60=30>>30 stay.\n#### 30",
    }
    (file := tmp_path / "problems.jsonl").write_bytes(b"\xef\xbb\xbf" + json.dumps(solved).encode() + b"\r\n\r\n")
    (row,) = problems.read_gsm8k(file, Random(0))
    assert row.messages[1].thought == "Pens cost 2 * 30 = 60.\nSo 90 - 60 = 30 stay."
    file.write_text("{}")
    with pytest.raises(MindpaceError, match="as GSM8K"):
        problems.read_gsm8k(file, Random(0))
