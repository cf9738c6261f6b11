import json
import time

import pytest

from mindpace.core.record import TurnRecord
from mindpace.runtime.telemetry import TurnLog
from tests.line import dial
from tests.scripted import scripted_server, tones


@pytest.mark.parametrize("words", [False, True])
async def test_the_log_has_a_line_a_turn_and_words_only_on_request(tmp_path, words):
    path = tmp_path / "new/turns.jsonl"
    with scripted_server(record=TurnLog(path, words=words)) as server:
        async with dial(server.url) as line:
            await line.speak(tones("penguins 2"))
            await line.response()
            await line.write("trains")
    records = [TurnRecord.model_validate_json(text) for text in path.read_text().splitlines()]
    assert [(record.turn, record.source) for record in records] == [(1, "speech"), (2, "request")]
    assert all(sum(record.stages_ms.values()) == pytest.approx(record.first_packet_ms, abs=0.5) for record in records)
    assert ("penguins" in path.read_text(), "Fine" in path.read_text()) == (words, words)


@pytest.mark.parametrize(
    ("part", "stage"), [("recogniser", "recognise"), ("model", "prefill"), ("voice", "synthesise")]
)
async def test_a_delay_is_charged_to_its_stage(server, line, part, stage):
    def delay(written=""):
        time.sleep(0 if written else 0.4)

    getattr(server, part).before = delay
    await line.speak(tones("hello 1"), live=True)
    await line.speak(tones("1"))
    timing = (await line.until("response.done"))["mindpace"]
    assert timing == line.of("response.output_audio.delta")[0]["mindpace"]
    assert timing["stages_ms"][stage] >= 390


def test_a_version_1_record_opens():
    stored = {
        "version": 1,
        "time": "2027-01-04T12:00:00Z",
        "call_id": "sess_1",
        "response_id": "resp_1",
        "turn": 1,
        "source": "speech",
        "status": "cancelled",
        "reason": "turn_detected",
        "first_packet_ms": 190.5,
        "stages_ms": {"detect": 50.0, "recognise": 30.0, "wait": 110.5},
        "longest_stall_ms": 0.0,
        "audio_ms": 1200.0,
        "input_tokens": 40,
        "output_tokens": 12,
    }
    assert json.loads(TurnRecord.model_validate(stored).model_dump_json(exclude_unset=True)) == stored
