import pytest

from mindpace import checkpoints
from mindpace.articulation import rvq
from mindpace.articulation.choice import choose
from mindpace.articulation.design import KIND, VERSION
from mindpace.errors import MindpaceError
from tests.scripted import ToneVoice


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    """Descriptions without weights, and a folder of recordings that is named like a speaker."""
    design = {"shape": {}, "symbols": "ə ", "language": "en", "codec": "mimi", "latent_width": 2, "spreads": [1, 1]}
    for name, speakers in (("shipped", ["ann", "bob"]), ("run:2", ["cy", "di"])):
        own = {"speakers": speakers, "pitches": [7, 7], "energies": [0, 0]}
        checkpoints.save(tmp_path / name, KIND, VERSION, design | own, {})
    (tmp_path / "bob").mkdir()
    monkeypatch.setattr(rvq, "SHIPPED", tmp_path / "shipped")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("name", "folder", "speaker"),
    [
        ("piper", None, "ljspeech"),
        ("piper:john", None, "john"),
        ("rvq", "shipped", "ann"),
        ("rvq:bob", "shipped", "bob"),
        ("bob", "shipped", "bob"),
        ("run:2", "run:2", "cy"),
        ("run:2:di", "run:2", "di"),
    ],
)
def test_a_name_stands_for_a_model_and_a_speaker(name, folder, speaker):
    choice = choose(name)
    assert (choice.folder and choice.folder.name, choice.speaker) == (folder, speaker)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("marin", "no voice 'marin'; use rvq, ann, bob, piper"),
        ("./bob", "model.json"),
        ("x" * 300, "no voice"),
        ("rvq:cy", "no speaker 'cy'; use ann, bob"),
        ("piper:ann", "no speaker 'ann'"),
    ],
    ids=lambda text: text[:12],
)
def test_a_wrong_name_gets_the_right_ones(name, cause):
    with pytest.raises(MindpaceError, match=cause):
        choose(name)


def test_the_chosen_speaker_becomes_the_default(monkeypatch):
    monkeypatch.setattr(rvq, "RvqVoice", lambda *_: ToneVoice())
    assert choose("bob").load(threads=1).speakers == ["bob", "ann"]


@pytest.mark.parametrize(("voice", "device", "cause"), [("rvq", "gpu", "not 'gpu'"), ("piper", "cuda", "on the CPU")])
def test_a_device_that_cannot_be_used_is_refused(voice, device, cause):
    with pytest.raises(MindpaceError, match=cause):
        choose(voice).load(1, device)
