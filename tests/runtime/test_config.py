import pytest

from mindpace.errors import MindpaceError
from mindpace.runtime.config import load_config


def test_flags_beat_the_environment_which_beats_the_file(tmp_path, monkeypatch):
    file = tmp_path / "mindpace.toml"
    file.write_text('port = 1\nmodel = "file"\ninstructions = "file"\n')
    monkeypatch.setenv("MINDPACE_PORT", "2")
    monkeypatch.setenv("MINDPACE_MODEL", "environment")
    monkeypatch.setenv("MINDPACE_ALLOW_ORIGIN", "https://a.example, https://b.example")
    config = load_config(file, port=3, model=None)
    assert (config.port, config.model, config.instructions, config.host) == (3, "environment", "file", "127.0.0.1")
    assert config.allow_origin == ["https://a.example", "https://b.example"]


def test_a_file_as_people_save_it_reads_the_same(tmp_path):
    file = tmp_path / "mindpace.toml"
    file.write_bytes('\ufeff\r\nPort = 9\r\n\r\napi-key = "k"\r\ninstructions = """a\r\né"""\r\n'.encode())
    assert load_config(file) == load_config(port=9, api_key="k", instructions="a\né")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"prot = 1", "unknown setting 'prot'"),
        (b"port = 99999", "setting port"),
        (b"port = ", "not TOML"),
        ("port = 1".encode("utf-16"), "UTF-8"),
        (b"port = 1\nPORT = 2", "twice"),
        (b'host = "0.0.0.0"', "needs --api-key"),
        (b'host = "0.0.0.0"\napi_key = ""', "setting api_key"),
        (b'allow_origin = ["*"]', "not an origin"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, content, cause):
    file = tmp_path / "mindpace.toml"
    file.write_bytes(content)
    with pytest.raises(MindpaceError, match=cause):
        load_config(file)


def test_no_audio_leaves_without_hearing_and_hearing_is_never_ignored():
    remote = {"llm_url": "http://127.0.0.1/v1"}
    assert load_config(llm_audio="input_audio", **remote).sends_audio
    assert not load_config(llm_audio="input_audio", hear=False, **remote).sends_audio
    with pytest.raises(MindpaceError, match="needs llm_audio"):
        load_config(hear=True, **remote)
