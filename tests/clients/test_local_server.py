import os
import sys

import pytest

from mindpace.clients import local_server as module
from mindpace.clients.local_server import given_or_local_server, local_server
from mindpace.errors import MindpaceError

ANNOUNCE = "import time; print('Open http://127.0.0.1:4321 to talk', flush=True); time.sleep(60)"


@pytest.fixture
def serve_with(monkeypatch):
    return lambda code: monkeypatch.setattr(module, "SERVE", [sys.executable, "-c", code])


def test_gives_the_address_and_stops_the_server(serve_with, tmp_path):
    serve_with(f"import os, pathlib, sys; pathlib.Path(sys.argv[1]).write_text(str(os.getpid())); {ANNOUNCE}")
    with local_server(str(tmp_path / "pid")) as url:
        assert url == "http://127.0.0.1:4321"
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


def test_a_server_that_fails_has_its_say(serve_with, capfd):
    serve_with("raise SystemExit('unknown model')")
    with pytest.raises(MindpaceError, match="exit status 1"), local_server():
        pass
    assert capfd.readouterr().err == "unknown model\n"


def test_our_own_server_takes_no_certificate_from_the_environment(serve_with, monkeypatch):
    serve_with(f"import os; assert not os.environ['MINDPACE_TLS_CERT']; {ANNOUNCE}")
    monkeypatch.setenv("MINDPACE_TLS_CERT", "public.pem")
    with local_server() as url:
        assert url == "http://127.0.0.1:4321"


def test_the_environments_key_goes_only_to_our_own_server(serve_with, monkeypatch):
    serve_with(ANNOUNCE)
    monkeypatch.setenv("MINDPACE_API_KEY", "secret")
    with given_or_local_server(None, None) as own, given_or_local_server("http://other.test", None) as other:
        assert (own[1], other) == ("secret", ("http://other.test", None))
