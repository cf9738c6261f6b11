import json
import re
from pathlib import Path

import numpy as np
import pytest

from mindpace.audio.files import write_audio
from mindpace.errors import MindpaceError
from mindpace.training import rows
from mindpace.training.rows import Row, Turn, read_rows, write_rows

USER, SYSTEM = {"role": "user", "content": "Hi"}, {"role": "system", "content": "Be brief."}
REPLY, RESULT = {"role": "assistant", "content": "Hello."}, {"role": "tool", "content": "done"}
SCHEMA = {"type": "object", "properties": {"minutes": {"type": "integer"}}, "required": ["minutes"]}
TIMER = {"name": "timer", "parameters": SCHEMA}
GOOD = json.dumps({"messages": [USER, REPLY]})


def calling(name="timer", **arguments):
    return {"role": "assistant", "call": {"name": name, "arguments": arguments}}


def test_every_example_in_the_manual_is_read_and_written_back(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/data.md").read_text(encoding="utf-8")
    (tmp_path / "rows.jsonl").write_text("".join(re.findall(r"```json\n(.*?)```", manual, re.DOTALL)), "utf-8")
    write_audio(tmp_path / "clips/17.wav", np.zeros(800, np.float32), 8000)
    found = read_rows(tmp_path / "rows.jsonl")
    assert len(found) == 6
    assert [turn.audio for row in found for turn in row.messages if turn.audio] == [tmp_path / "clips/17.wav"]
    write_rows(tmp_path / "again.jsonl", found)
    assert '"audio": "clips/17.wav"' in (tmp_path / "again.jsonl").read_text("utf-8")
    assert read_rows(tmp_path / "again.jsonl") == found


def test_reads_files_as_editors_and_exporters_save_them(tmp_path):
    line = json.dumps(
        {"id": 7, "messages": [USER | {"content": "Olá\u2028"}], "answer": 12, "task": None}, ensure_ascii=False
    )
    (tmp_path / "b.JSONL").write_bytes(f"\ufeff\r\n{line}\r\n  \r\n".encode())
    (tmp_path / "a.jsonl").write_text(GOOD)
    (tmp_path / "._a.jsonl").write_bytes(b"\0\5")
    (tmp_path / "notes.txt").write_text("no rows")
    first, second = read_rows(tmp_path)
    assert first.messages[1].content == "Hello."
    assert second == Row(id="7", messages=(Turn(role="user", content="Olá\u2028"),), answer="12")


@pytest.mark.parametrize(
    "row, fault",
    [
        ("{'messages': []}", "not one JSON object on one line"),
        ("[]", "not one JSON object on one line"),
        ("[" * 100_000, "not one JSON object on one line"),
        ('{"messages": [{"role": "user", "content": "\\ud800"}]}', "not one JSON object on one line"),
        ({"version": 2, "turns": []}, "version: the row has format 2, and this mindpace reads 1: upgrade"),
        ({"mesages": [USER]}, "mesages: no such field"),
        ({"messages": [USER | {"role": "human"}]}, "messages[0].role: Input should be"),
        ({"messages": [USER | {"content": " "}]}, "messages[0]: the message is empty"),
        ({"messages": [USER | {"thought": "Hm"}]}, "messages[0]: only the assistant"),
        ({"messages": [USER, REPLY | {"ratings": {"warmth": "high"}}]}, "messages[1].ratings.warmth: "),
        ({"messages": [USER, SYSTEM]}, "messages[1].role: only the first"),
        ({"messages": [SYSTEM, REPLY]}, "messages: none is the user's"),
        ({"messages": [USER, REPLY, REPLY]}, "messages[2].role: the assistant speaks twice"),
        ({"messages": [USER, RESULT]}, "messages[1].role: no call comes before it"),
        ({"messages": [USER, calling(minutes=1), USER], "tools": [TIMER]}, "messages[2].role: a call is followed"),
        ({"messages": [USER], "rejected": REPLY}, "rejected: it and the last message"),
        ({"messages": [USER, calling("alarm")], "tools": [TIMER]}, "messages[1].call.name: 'alarm' is not among"),
        (
            {"messages": [USER, calling(minutes="5")], "tools": [TIMER]},
            "messages[1].call.arguments.minutes: '5' is not",
        ),
        ({"messages": [USER], "tools": [TIMER, TIMER]}, "tools[1].name: two tools"),
        ({"messages": [USER], "tools": [TIMER | {"parameters": {"required": 3}}]}, "tools[0].parameters: not a JSON"),
        (
            {"messages": [USER, calling()], "tools": [TIMER | {"parameters": {"$ref": "a.json"}}]},
            "messages[1].call: its",
        ),
        ({"messages": [USER, calling()], "tools": [TIMER | {"parameters": {"$ref": "#"}}]}, "messages[1].call: its"),
        ({"messages": [USER], "answer": " "}, "answer: "),
        ({"messages": [USER], "accepted": ["a"]}, "accepted: it goes with an answer"),
        ({"messages": [USER], "answer": "c", "choices": ["a", "b"]}, "answer: 'c' is not among the choices"),
        ({"messages": [USER | {"audio": "gone.wav"}]}, "messages[0].audio: there is no file"),
        ({"messages": [USER | {"audio": "x" * 5000}]}, "messages[0].audio: there is no file"),
        ({"messages": [USER, REPLY], "rejected": REPLY | {"audio": "rows.jsonl"}}, "rejected.audio: cannot read"),
        ({"id": "first", "messages": [USER]}, "id: line 1 has the same one"),
        ({"messages": [USER | {"content": "x" * rows.LONGEST_LINE}]}, "the line is longer than"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_row_is_reported_with_file_line_and_field(tmp_path, row, fault):
    first = json.dumps({"id": "first", "messages": [USER]})
    (file := tmp_path / "rows.jsonl").write_text(f"{first}\n\n{row if isinstance(row, str) else json.dumps(row)}\n")
    with pytest.raises(MindpaceError, match=re.escape(f"{file}:3: {fault}")):
        read_rows(file)


@pytest.mark.parametrize(
    "content, fault",
    [
        (f'{GOOD}\n{{"task": "café"}}'.encode("cp1252"), ":2: not UTF-8"),
        (GOOD.encode("utf-16"), ":1: not UTF-8"),
        (GOOD.encode("utf-16-le"), ":1: not UTF-8"),
        (b"\n", " holds no rows"),
        (None, "cannot read"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, content, fault):
    if content:
        (tmp_path / "rows.jsonl").write_bytes(content)
    with pytest.raises(MindpaceError, match=fault):
        read_rows(tmp_path / "rows.jsonl")


def test_a_callers_own_check_is_placed_too(tmp_path):
    def check(row):
        if len(row.messages) < 2:
            raise MindpaceError("it has no reply")

    (tmp_path / "rows.jsonl").write_text(f"{GOOD}\n{json.dumps({'messages': [USER]})}")
    with pytest.raises(MindpaceError, match=r"rows\.jsonl:2: it has no reply"):
        read_rows(tmp_path, check)


def test_every_fault_of_every_file_is_listed(tmp_path):
    gone = json.dumps({"messages": [USER | {"audio": "gone.wav"}]})
    (tmp_path / "a.jsonl").write_text(f"{gone}\n{GOOD}\n[]\n{gone}")
    (tmp_path / "b.jsonl").write_bytes(f"{GOOD}\n{GOOD}".encode("utf-16"))
    (tmp_path / "c.jsonl").write_text(f"{GOOD}\n{{}}")
    with pytest.raises(MindpaceError) as raised:
        read_rows(tmp_path)
    places = [Path(line.partition(": ")[0]).name for line in str(raised.value).splitlines()]
    assert places == ["a.jsonl:1", "a.jsonl:3", "a.jsonl:4", "b.jsonl:1", "c.jsonl:2"]


def test_the_list_of_faults_has_an_end(tmp_path):
    (tmp_path / "rows.jsonl").write_text("{}\n" * 1000)
    with pytest.raises(MindpaceError) as raised:
        read_rows(tmp_path)
    *faults, ending = str(raised.value).splitlines()
    assert (len(faults), ending) == (rows.MOST_FAULTS, f"the check stopped after {rows.MOST_FAULTS} faults")


def test_oversized_files_are_refused_unread(tmp_path):
    (tmp_path / "rows.jsonl").write_text(json.dumps({"messages": [USER | {"audio": "long.wav"}]}))
    for name, size in (("long.wav", rows.LARGEST_AUDIO), ("rows.jsonl", rows.LARGEST_FILE)):
        with (tmp_path / name).open("ab") as file:
            file.truncate(size + 1)
        with pytest.raises(MindpaceError, match=f"{name} is larger than"):
            read_rows(tmp_path)
