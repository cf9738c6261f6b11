import ssl

import openai
import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from mindpace.audio.files import write_audio
from mindpace.clients.file_talk import talk_file
from mindpace.clients.realtime import CallFailed, connect
from mindpace.errors import MindpaceError
from mindpace.runtime.config import load_config
from mindpace.runtime.tls import tls_context
from tests.scripted import certificate, scripted_server, tones


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    certificate(folder)
    trustme.CA().private_key_pem.write_to_path(folder / "other.pem")
    key = serialization.load_pem_private_key((folder / "key.pem").read_bytes(), None)
    locked = serialization.PrivateFormat.PKCS8, serialization.BestAvailableEncryption(b"password")
    (folder / "locked.pem").write_bytes(key.private_bytes(serialization.Encoding.PEM, *locked))
    return folder


@pytest.fixture(scope="module")
def secure(folder):
    with scripted_server(api_key="sesame", tls_cert=folder / "cert.pem", tls_key=folder / "key.pem") as server:
        yield server


def test_talk_works_over_tls(secure, folder, monkeypatch, capsys):
    monkeypatch.setenv("SSL_CERT_FILE", str(folder / "authority.pem"))
    write_audio(folder / "question.wav", tones("0.2 penguins 0.2"), 24_000)
    talk_file(folder / "question.wav", folder / "answer.wav", f"https://{secure.url}", "sesame")
    assert "Fine, thanks." in capsys.readouterr().out
    assert secure.model.prompts[-1][-1] == ("user", "penguins.")


def test_the_official_client_gets_a_secret_and_calls_over_tls(secure, folder, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(folder / "authority.pem"))
    owner = openai.OpenAI(base_url=f"https://{secure.url}/v1", api_key="sesame")
    with owner.with_options(api_key=owner.realtime.client_secrets.create().value).realtime.connect(model="m") as call:
        assert call.recv().type == "session.created"


@pytest.mark.parametrize(("scheme", "cause"), [("https", "certificate verify failed"), ("http", "cannot reach")])
async def test_no_call_goes_to_an_untrusted_certificate_or_in_the_clear(secure, scheme, cause):
    with pytest.raises(CallFailed, match=cause):
        async with connect(f"{scheme}://{secure.url}", "sesame"):
            pass


def test_one_file_as_windows_saves_it_may_hold_both(folder):
    both = (folder / "cert.pem").read_text() + "\n" + (folder / "key.pem").read_text()
    (folder / "both.pem").write_text(both, encoding="utf-8-sig", newline="\r\n")
    assert tls_context(load_config(tls_cert=folder / "both.pem")).minimum_version >= ssl.TLSVersion.TLSv1_2


@pytest.mark.parametrize(
    ("cert", "key", "cause"),
    [
        ("cert.pem", "missing.pem", r"cannot read .*missing\.pem"),
        ("cert.pem", "other.pem", "not that of the certificate"),
        ("cert.pem", "locked.pem", "encrypted"),
        ("cert.pem", None, "needs a PEM certificate"),
        ("key.pem", "cert.pem", "needs a PEM certificate"),
        (None, "key.pem", "needs --tls-cert"),
    ],
)
def test_a_wrong_file_is_named(folder, cert, key, cause):
    with pytest.raises(MindpaceError, match=cause):
        tls_context(load_config(tls_cert=cert and folder / cert, tls_key=key and folder / key))
