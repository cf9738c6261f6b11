import subprocess
import sys

import pytest

from mindpace.clients import local_server
from mindpace.runtime.config import load_config
from tests.line import dial, said

SERVE_OFFLINE = """
import os, sys
def forbid(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        print("the server used the network:", event, arguments, file=sys.stderr, flush=True)
        os._exit(1)
sys.addaudithook(forbid)
from mindpace.cli import main
main()
"""


@pytest.fixture
def downloaded(tmp_path):
    file = tmp_path / "mindpace.toml"
    file.write_text('host = "0.0.0.0"')  # The server would get its key from the environment.
    return subprocess.check_output([sys.executable, "-m", "mindpace", "download", "--config", file], text=True)


@pytest.mark.models
async def test_after_download_the_server_needs_neither_the_network_nor_the_hubs_cache(
    downloaded, tmp_path, monkeypatch
):
    assert downloaded.startswith("The models are ready")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))
    monkeypatch.setattr(local_server, "SERVE", [sys.executable, "-c", SERVE_OFFLINE, "serve", "--port", "0"])
    with local_server.local_server() as url:
        async with dial(url) as line:
            assert said(await line.ask("Say hello.", max_output_tokens=8))
    assert len(line.audio())


@pytest.mark.parametrize(("llm_audio", "hear"), [("input_audio", False), ("prompt_embeds", True)])
def test_a_remote_model_is_not_called_and_needs_our_ears_only_for_embeddings(llm_audio, hear):
    local = load_config(llm_url="http://127.0.0.1/v1", llm_audio=llm_audio, hear=True).without_llm_server()
    assert (local.llm_url, local.hear) == (None, hear)
