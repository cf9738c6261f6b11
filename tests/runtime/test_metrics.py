import httpx
import pytest

from tests.line import dial
from tests.scripted import scrape, scripted_server, tones


async def test_the_metrics_agree_with_the_turn_records(server):
    async with dial(server.url) as line:
        await line.speak(tones("penguins 2"))
        await line.response()
        await line.write("trains")
        await line.write("x" * 5000)
        figures = scrape(server.url)
    spoken = server.records[0]
    expected = {
        "mindpace_calls": 1,
        "mindpace_max_calls": 8,
        "mindpace_draining": 0,
        "mindpace_responses_total speech completed": 1,
        "mindpace_responses_total request completed": 1,
        "mindpace_responses_total request failed": 1,
        "mindpace_responses_total speech failed": 0,
        "mindpace_first_packet_seconds_count request": 1,
        "mindpace_first_packet_seconds_sum speech": spoken.first_packet_ms / 1000,
        "mindpace_stage_seconds_sum speech wait": spoken.stages_ms["wait"] / 1000,
        "mindpace_longest_stall_seconds_count": 1,
        "mindpace_reply_audio_seconds_total": spoken.audio_ms / 1000,
        "mindpace_tokens_total output": sum(record.output_tokens for record in server.records),
    }
    assert {name: figures[name] for name in expected} == pytest.approx(expected)


async def test_nothing_that_a_client_chose_is_in_the_metrics(server):
    async with dial(server.url) as line:
        await line.update(model="walrus", tools=[{"name": "walrus"}], audio={"output": {"voice": "walrus"}})
        await line.write("walrus", tool_choice="required", metadata={"walrus": "walrus"})
    figures = scrape(server.url)
    assert server.records[0].calls == ["walrus"]
    assert figures["mindpace_tool_calls_total"] == 1
    assert "walrus" not in str(figures)


def test_the_metrics_need_either_key_and_their_own_opens_nothing_else():
    with scripted_server(api_key="sesame", metrics_key="watch") as server, httpx.Client(trust_env=False) as client:

        def status(method, path, key):
            return client.request(method, f"http://{server.url}{path}", headers={"Authorization": key}).status_code

        keys = ["", "Bearer wrong", "Bearer watch", "Bearer sesame"]
        assert [status("GET", "/metrics", key) for key in keys] == [401, 401, 200, 200]
        assert status("POST", "/v1/realtime/client_secrets", "Bearer watch") == 401
        assert scrape(server.url, "watch")["mindpace_refusals_total invalid_api_key"] == 3
