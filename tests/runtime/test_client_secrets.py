import json
import random
import time

import httpx
import openai
import pytest
from openai.types.realtime import ClientSecretCreateResponse
from pydantic import SecretStr
from websockets.exceptions import InvalidStatus

from mindpace.core.protocol import MAX_REQUEST_BYTES
from mindpace.runtime.client_secrets import MAX_CHARACTERS, ClientSecrets, Grant
from tests.line import dial, said
from tests.scripted import scrape, scripted_server

KEY = "sesame"
SESSION = {
    "type": "realtime",
    "instructions": "Sell bread. Très bien 🥖",
    "output_modalities": ["text"],
    "audio": {"input": {"format": {"type": "audio/pcmu"}, "turn_detection": None}, "output": {"voice": "bob"}},
}


@pytest.fixture(scope="module")
def keyed():
    with scripted_server(api_key=KEY) as server:
        yield server


def client(server, key=KEY):
    return openai.OpenAI(base_url=f"http://{server.url}/v1", api_key=key, max_retries=0)


def post(server, body, key=KEY, **headers):
    url = f"http://{server.url}/v1/realtime/client_secrets"
    return httpx.post(url, content=body, headers={"Authorization": f"Bearer {key}", **headers}, trust_env=False)


def as_browser(server, secret, **options):
    return dial(server.url, subprotocols=["realtime", f"openai-insecure-api-key.{secret}"], **options)


async def refusal(server, secret, **options):
    with pytest.raises(InvalidStatus) as refused:
        async with as_browser(server, secret, **options):
            pass
    return refused.value.response.status_code, json.loads(refused.value.response.body)["error"]["message"]


def test_the_official_client_gets_a_secret_and_calls_with_it_more_than_once(keyed):
    before = int(time.time())
    expiry = {"anchor": "created_at", "seconds": 60}
    answer = client(keyed).realtime.client_secrets.with_raw_response.create(session=SESSION, expires_after=expiry)
    secret = ClientSecretCreateResponse.model_validate(json.loads(answer.text), strict=True)
    assert secret.value.startswith("ek_")
    assert before + 60 <= secret.expires_at <= time.time() + 60
    assert answer.headers["cache-control"] == "no-store"
    for _ in range(2):
        with client(keyed, secret.value).realtime.connect(model="mindpace") as call:
            session = json.loads(call.recv_bytes())["session"]
            assert session | {"id": secret.session.id} == json.loads(answer.text)["session"]
            call.conversation.item.create(
                item={"type": "message", "role": "user", "content": [{"type": "input_text", "text": "hi"}]}
            )
            call.response.create()
            done = next(event for event in call if event.type == "response.done")
        assert done.response.output[0].content[0].text == "Fine, thanks."
        assert keyed.model.prompts[-1][0] == ("system", SESSION["instructions"])


async def test_a_secret_opens_any_replica_with_the_same_key_and_no_other_server(keyed):
    tools = [{"type": "function", "name": "bake"}]
    secret = client(keyed).realtime.client_secrets.create(session={"type": "realtime", "tools": tools})
    with scripted_server(api_key=KEY) as replica, scripted_server(api_key="other") as stranger:
        async with as_browser(replica, secret.value) as line:
            assert line.socket.subprotocol == "realtime"
            assert [tool["name"] for tool in line.events[0]["session"]["tools"]] == ["bake"]
        assert await refusal(stranger, secret.value) == (401, "The client secret is not one of this server's.")


async def test_a_call_outlives_its_secret(keyed, monkeypatch):
    secret = client(keyed).realtime.client_secrets.create()
    assert secret.expires_at == pytest.approx(time.time() + 600, abs=60)
    async with as_browser(keyed, secret.value) as line:
        monkeypatch.setattr(time, "time", lambda: secret.expires_at)
        assert await refusal(keyed, secret.value) == (401, "The client secret has expired.")
        assert said(await line.write("hi")) == "Fine, thanks."


async def test_a_secret_is_good_only_for_calls_from_allowed_origins(keyed):
    secret = client(keyed).realtime.client_secrets.create().value
    for key in (secret, "wrong"):
        with pytest.raises(openai.AuthenticationError):
            client(keyed, key).realtime.client_secrets.create()
    with pytest.raises(httpx.HTTPStatusError, match="401"):
        scrape(keyed.url, secret)
    assert (await refusal(keyed, secret, origin="https://other.example"))[0] == 403
    assert post(keyed, "", Origin="https://other.example").status_code == 403


async def test_a_server_without_a_key_issues_and_follows_secrets_too(server):
    secret = client(server, "unused").realtime.client_secrets.create(session=SESSION)
    async with as_browser(server, secret.value) as line:
        assert line.events[0]["session"]["instructions"] == SESSION["instructions"]


async def test_an_api_key_may_look_like_a_secret():
    with scripted_server(api_key="ek_mine") as server:
        async with as_browser(server, "ek_mine") as line:
            assert line.kinds() == ["session.created"]


async def test_the_longest_secret_fits_a_handshake_and_a_longer_one_is_not_issued(keyed):
    noise, secrets = random.Random(0).randbytes(8000).hex(), client(keyed).realtime.client_secrets
    with pytest.raises(openai.BadRequestError, match=r"session\.update"):
        for length in range(9000, len(noise), 100):
            longest = secrets.create(session={"type": "realtime", "instructions": noise[:length]})
    assert MAX_CHARACTERS - 200 < len(longest.value) <= MAX_CHARACTERS
    async with as_browser(keyed, longest.value) as line:
        assert line.events[0]["session"]["instructions"] == longest.session.instructions


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("{", "not valid JSON"),
        ("[]", "JSON object"),
        ({"expires_after": {"seconds": 9}}, "expires_after.seconds"),
        ({"expires_after": {"seconds": 7201}}, "expires_after.seconds"),
        ({"expires_after": {"anchor": "noon"}}, "expires_after.anchor"),
        ({"session": {"type": "transcription"}}, "not served"),
        ({"session": {"type": "realtime", "max_output_tokens": 0}}, "session.max_output_tokens"),
        (
            {"session": {"type": "realtime", "tools": [{"name": "a", "parameters": {"not": {"required": ["b"]}}}]}},
            "'a'",
        ),
        ({"junk": [0] * 30_000}, "too large"),
    ],
)
def test_a_bad_request_is_told_why(keyed, body, cause):
    answer = post(keyed, body if isinstance(body, str) else json.dumps(body))
    assert answer.status_code == 400
    assert cause in answer.json()["error"]["message"]


def test_a_body_may_be_empty_or_saved_by_windows_but_not_oversized(keyed):
    bodies = ["", '\ufeff{\r\n"session": null}\r\n', " " * (MAX_REQUEST_BYTES + 1)]
    assert [post(keyed, body).status_code for body in bodies] == [200, 200, 413]


def test_no_change_to_a_secret_changes_what_it_grants():
    secrets, grant = ClientSecrets(SecretStr(KEY)), Grant(expires_at=5, session={"instructions": "Hi."})
    secret, chance = secrets.issue(grant), random.Random(0)
    assert secrets.read(secret) == grant
    for _ in range(1000):
        at = chance.randrange(3, len(secret) - 1)  # The last character has bits to spare.
        changed = secret[:at] + chance.choice(["", "A", "b", ".", "é", "\0"]) + secret[at + 1 :]
        assert changed == secret or secrets.read(changed) is None
