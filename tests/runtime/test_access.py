import httpx
import pytest
from websockets.exceptions import InvalidStatus

from tests.line import dial
from tests.scripted import scripted_server


async def status(url, **options):
    try:
        async with dial(url, **options):
            return 101
    except InvalidStatus as refusal:
        return refusal.response.status_code


async def test_only_our_page_and_allowed_origins_may_call():
    with scripted_server(allow_origin=["https://App.example/"]) as server:
        origins = [
            None,
            f"http://{server.url}",
            "https://app.example",
            "https://other.example",
            "null",
            "http://127.0.0.1:1",
        ]
        assert [await status(server.url, origin=origin) for origin in origins] == [101, 101, 101, 403, 403, 403]


def test_a_foreign_name_that_points_at_this_machine_is_refused(server):
    handshake = {
        "Host": "rebound.example",
        "Origin": "http://rebound.example",
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
    }
    answer = httpx.get(f"http://{server.url}/v1/realtime", headers=handshake, trust_env=False)
    assert answer.json()["error"]["code"] == "origin_not_allowed"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, 401),
        ({"additional_headers": {"Authorization": "Bearer wrong"}}, 401),
        ({"additional_headers": {"Authorization": "Bearer sesame"}}, 101),
        ({"subprotocols": ["realtime", "openai-insecure-api-key.wrong"]}, 401),
        ({"subprotocols": ["realtime", "openai-insecure-api-key.sesame"]}, 101),
    ],
)
async def test_a_key_is_taken_from_the_header_or_a_subprotocol(options, expected):
    with scripted_server(api_key="sesame") as server:
        assert await status(server.url, **options) == expected


async def test_a_full_server_refuses_until_a_call_ends():
    with scripted_server(max_calls=1) as server:
        async with dial(server.url):
            assert await status(server.url) == 503
        assert 101 in [await status(server.url) for _ in range(5)]


def test_health_and_the_page_are_served(server):
    with httpx.Client(base_url=f"http://{server.url}", trust_env=False) as client:
        assert client.get("/health").json() == {"status": "ok", "needs_key": False}
        page = client.get("/")
    assert "mindpace" in page.text
    assert "default-src 'self'" in page.headers["content-security-policy"]
