import base64
import json
import shutil

import numpy as np
import pytest

from mindpace.audio.files import write_audio
from mindpace.errors import MindpaceError
from mindpace.training.llt.items import Item, read_items
from mindpace.training.llt.streaming import AHEAD, run_stage
from mindpace.training.rows import write_rows
from tests.formulation.mock_llm import Refusal, says
from tests.training.llt.school import PREPARE, THOUGHT, counts, gathering, lines, llt, question


@pytest.fixture
def prepare(server, data, tmp_path):
    def prepare(*assignments, out="out", **options):
        llt(tmp_path / out, PREPARE, f"teacher.url={server.url}", *assignments, **{"data": data} | options)
        return tmp_path / out

    return prepare


def result(out, stage="continue"):
    return list(read_items([out / "stages" / f"{stage}.jsonl"]))


def test_every_question_gets_a_harder_one_and_each_gets_four_traces(prepare, server, monkeypatch):
    monkeypatch.setenv("MINDPACE_LLM_KEY", "very-secret")
    items = result(out := prepare())
    assert [item.row.id for item in items] == [f"q{index}{end}" for index in range(3) for end in ("", "-harder")]
    assert all(set(item.traces) == {"short", "wrong", "refined", "corrected"} for item in items)
    first, harder = items[:2]
    assert first.row.messages[0].content == "hello station."
    assert (harder.question, harder.row.answer) == ("And at the very end? Choose high or low.", "high")
    start, more = first.corrected.thought.split("\n")
    assert start == "The pitch is low." and more.endswith(". The recording reveals a high tone.")
    assert first.refined.thought == f"{THOUGHT}\n{more}"
    assert counts(out, "right") == {"short traces": {"kept": 1}}
    assert {key for _, key in server.requests} == {"Bearer very-secret"}
    assert not any(b"very-secret" in file.read_bytes() for file in out.rglob("*") if file.is_file())


@pytest.mark.parametrize(
    ("phrase", "reply", "stage", "reason"),
    [
        ("Judge three things", "Audible: no\nCorrect: yes\nLogical: yes", "harder", "not solvable by ear"),
        ("Judge three things", "Audible: yes\nCorrect: no\nLogical: yes", "harder", "answer not confirmed"),
        ("Judge three things", "Audible: yes\nCorrect: yes\nLogical: No.", "continue", "logic not confirmed"),
        ("Write a harder", "Question: Q?\nChoices: a | b\nThought: A hum.\nReply: c\nAnswer: c", "harder", "choices"),
        ("Write a harder", "I cannot.", "harder", "format"),
        ("who mishears", "Thought: The pitch is low.\nReply: It is high.", "wrong", "no wrong answer"),
        ("who mishears", "Thought: The pitch is low.\nReply: Who knows?", "wrong", "no wrong answer"),
        ("who mishears", "Thought: Low.\nReply: It is low.", "wrong", "length"),
        ("who mishears", "Thought: These are the steps.\nReply: It is low.", "wrong", "cites no sound"),
        ("who mishears", says("Thought: The pitch", finish="length"), "wrong", "cut short"),
        ("Go on from", "Continuation: The pitch is low.\nReply: Low.", "continue", "wrong answer"),
        ("Go on from", "Continuation: It must be so.\nReply: High.", "continue", "cites no sound"),
    ],
)
def test_what_fails_a_check_is_counted_and_dropped(prepare, server, phrase, reply, stage, reason):
    server.replies = {phrase: reply} | {key: value for key, value in server.replies.items() if key != phrase}
    out = prepare(f"stages=describe,right,{stage}")
    assert all(set(item.traces) == {"short"} and "harder" not in item.row.id for item in result(out, stage))
    dropped = lines(out / "stages" / f"{stage}.dropped.jsonl")
    assert [each["id"] for each in dropped] == [item.row.id for item in result(out, stage)] != []
    assert list(counts(out, stage).values()) == [{reason: len(dropped)}] and all(each["written"] for each in dropped)


def test_a_stopped_run_pays_for_nothing_twice(prepare, server):
    whole = result(prepare(out="whole"))
    paid, usual, answered = len(server.requests), server.reply, []
    assert len({json.dumps(body) for body, _ in server.requests}) == paid

    def failing(prompt):
        if "Go on from" in prompt and "number 2" in prompt:
            return Refusal(503, {"error": "busy"})
        answered.append(prompt)
        return usual(prompt)

    server.reply = failing
    with pytest.raises(MindpaceError, match="HTTP 503: busy"):
        prepare()
    server.reply, before = usual, len(server.requests)
    assert result(prepare(resume=True)) == whole
    assert len(answered) + len(server.requests) - before == paid


def test_a_stage_runs_alone_on_the_file_of_the_one_before_with_its_requests_under_way_together(prepare, server):
    first = prepare("stages=describe,right", out="first")
    barrier = gathering(server, 3)
    second = prepare("stages=wrong", data=first / "stages" / "right.jsonl")
    assert not barrier.broken and counts(second, "wrong") == {"traces": {"kept": 3}}
    assert {file.name.split(".")[0] for file in (second / "stages").iterdir()} == {"wrong"}


def test_a_refused_request_is_dropped_unless_all_are(prepare, server):
    refusal = Refusal(400, {"error": "too long"})
    server.replies = {"number 1": refusal} | server.replies
    assert counts(prepare("stages=describe,right,wrong"), "wrong") == {"traces": {"kept": 2, "refused": 1}}
    server.replies["who mishears"] = refusal
    with pytest.raises(MindpaceError, match=r"wrong: every request for 'traces' was refused: .*too long"):
        prepare(out="other")


def test_the_description_has_three_parts_from_every_describer(prepare, server, data):
    marks = [
        {"audio": "1.wav", "kind": "event", "start": 0.5, "end": 0.7, "label": "door", "score": 0.3},
        {"audio": "1.wav", "kind": "Event", "start": 0.2, "end": 0.4, "label": "dog", "score": 0.5},
        {"audio": "1.wav", "kind": "event", "start": 0, "end": 1, "label": "ghost", "score": 0.1},
        {"audio": "1.wav", "kind": "speaker", "start": 0, "end": 1, "label": 1},
        {"audio": "2.wav", "kind": "chord", "start": 0, "end": 1, "label": "Am"},
    ]
    (data / "marks.jsonl").write_text("\ufeff" + "\r\n\r\n".join(map(json.dumps, marks)))
    teachers = [f"description.{name}.url={server.url}" for name in ("captioner", "viewer")]
    out = prepare("stages=describe", f"description.sidecar={data / 'marks.jsonl'}", *teachers)
    _, semantic, acoustic, temporal = result(out, "describe")[1].description.split("Recording 1, ")
    assert semantic == "semantic:\nThe words are: hello station.\nA beep in a room.\n"
    assert "It lasts 1.0 s" in acoustic and acoustic.endswith("One flat line.\n")
    assert temporal.splitlines()[-3:] == [
        "0.00 to 1.00 s: speaker 1",
        "0.20 to 0.40 s: event dog",
        "0.50 to 0.70 s: faint event door",
    ]
    # The three files hold the same sound, so each teacher is asked once.
    parts = {part["type"]: part for body, _ in server.requests for part in body["messages"][-1]["content"]}
    assert len(server.requests) == 2 and base64.b64decode(parts["input_audio"]["input_audio"]["data"])[:4] == b"RIFF"
    assert base64.b64decode(parts["image_url"]["image_url"]["url"].partition(",")[2])[1:4] == b"PNG"


def test_the_ablations_of_the_description_and_of_continuing(prepare):
    item, *_ = result(prepare("description.parts=semantic", "long_by=rewriting"))
    assert item.description == "Recording 1, semantic:\nThe words are: hello station."
    assert item.refined.thought == "The pitch is high.\nAnd it stays so." and item.corrected is None


def test_long_clips_are_dropped_and_no_teacher_sees_a_test_row(prepare, server, data):
    write_rows(data / "more.jsonl", [question(data, 7), question(data, 8, split="test")])
    write_audio(data / "7.wav", np.zeros(31 * 16_000, np.float32), 16_000)
    out = prepare()
    assert counts(out, "describe")["recordings"] == {"kept": 3, "longer than 30 s": 1}
    assert [item.row.id for item in result(out)][:2] == ["q8", "q0"]
    assert not any("number 8" in json.dumps(body) for body, _ in server.requests)


def test_a_prompt_of_ones_own_is_used_and_gets_its_fields_quoted(prepare, server, tmp_path):
    (prompts := tmp_path / "prompts").mkdir()
    (prompts / "Wrong.JINJA").write_text("\ufeffBe one who mishears.\r\n{{ thought }}")
    prepare(f"prompts={prompts}", "stages=describe,right,wrong")
    assert server.requests[-1][0]["messages"][-1]["content"] == f"Be one who mishears.\n> {THOUGHT}"
    (prompts / "verify.jinja").write_text("{{ thougth }}")
    with pytest.raises(MindpaceError, match=r"verify\.jinja: 'thougth' is undefined"):
        prepare(f"prompts={prompts}", out="other")


def test_all_faults_are_listed_before_any_work(prepare, server, data, tmp_path):
    (data / "0.wav").unlink()
    (data / "1.wav").write_text("no sound")
    wrong = lines(data / "rows.jsonl")[2] | {"answer": "low"}
    with (data / "rows.jsonl").open("a") as file:
        file.write(f"{{oops\n{json.dumps(wrong)}\n")
    with pytest.raises(MindpaceError) as caught:
        prepare()
    expected = {1: "there is no file", 2: "damaged", 4: "not one JSON object", 5: "short trace lacks the answer"}
    for fault, (line, reason) in zip(str(caught.value).splitlines(), expected.items(), strict=True):
        assert f"rows.jsonl:{line}: " in fault and reason in fault
    assert not server.requests and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("teacher.url=", "only a teacher can write this row's traces"),
        ("stages=right", "add the stage 'describe'"),
        ("stages=describe,wrong", "add the stage 'right'"),
        ("description.viewer.model=some", "set description.viewer.url"),
        ("description.sidecar=nowhere.jsonl", "cannot read .*nowhere"),
        ("prompts=nowhere", "must be a folder with some of these prompts"),
    ],
)
def test_what_cannot_work_is_refused_at_once(prepare, assignment, message):
    with pytest.raises(MindpaceError, match=message):
        prepare(assignment)


def test_a_stage_reads_only_a_little_ahead_and_its_file_moves_with_the_run(tmp_path):
    item, read, leads = Item(row=question(tmp_path / "run", 0)), [], []

    def stream():
        for number in range(300):
            read.append(number)
            yield item.changed(description=str(number))

    def step(item, attempt):
        leads.append(len(read) - int(item.description))
        return [item]

    run_stage("describe", step, stream(), tmp_path / "run" / "stages" / "describe.jsonl", at_once=2)
    assert max(leads) <= 2 * AHEAD + 1
    shutil.move(tmp_path / "run", tmp_path / "moved")
    items = result(tmp_path / "moved", "describe")
    assert [int(each.description) for each in items] == read and items[0].row.messages[0].audio.is_file()
