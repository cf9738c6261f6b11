import numpy as np
import pytest

from mindpace.articulation.voice import NoVoice
from mindpace.audio.files import write_audio
from mindpace.core.conversation import SILENCE
from mindpace.errors import MindpaceError
from mindpace.formulation.ears import Ears
from mindpace.runtime.brains import Brains
from mindpace.runtime.config import Config
from mindpace.training.evaluation.comparison import compare
from mindpace.training.evaluation.gap import reduction, reverse_kl
from mindpace.training.evaluation.results import read_results
from mindpace.training.evaluation.run import Analyses, evaluate
from mindpace.training.rows import Row, Turn, write_rows
from tests.scripted import Loudness, ScriptedModel, ToneRecogniser, tones

EARS = Ears(lambda block, state: (np.zeros((2, 4), np.float32), None))


def test_the_reduction_is_a_share_of_the_starting_gap():
    text, before, after = ([True] * right + [False] * (100 - right) for right in (80, 30, 50))
    found = reduction(text, before, after)
    assert found.value == pytest.approx(0.4) and 0.25 < found.low < 0.4 < found.high < 0.55
    assert reduction(text, text, after) is None
    assert reverse_kl(np.log([[0.5, 0.5]]), np.log([[0.9, 0.1]])) == pytest.approx([0.5108], abs=1e-4)


@pytest.fixture
def run(tmp_path):
    write_audio(clip := tmp_path / "clip.wav", tones("0.5"), 16_000)

    def run(name, heard, words="Is it so?", ears=EARS):
        model = ScriptedModel()
        model.reply = lambda asked: heard if SILENCE in asked else "Yes."
        turns = (Turn(role="user", content=words, audio=clip),)
        write_rows(tmp_path / "rows.jsonl", [Row(messages=turns, answer="yes")] * 8)
        brains = Brains(Loudness(), ToneRecogniser(), model, NoVoice(), ears=ears)
        options = {"out": tmp_path / name, "analyses": Analyses(gap=True), "load": lambda _: brains}
        evaluate(str(tmp_path / "rows.jsonl"), Config(instructions="Be brief."), **options)
        return tmp_path / name

    return run


def test_eval_reports_the_gap_where_it_opens_and_its_reduction(run, capsys):
    before = run("before.json", "Yet.")
    assert "audio-text gap, points: +100.0" in capsys.readouterr().out
    apart = read_results(before).replies[0].variants["audio alone"].divergence
    assert apart[:3] == pytest.approx([0, 0, 30], abs=0.01)
    compare([before, run("after.json", "Yes.")])
    assert "reduction, %: +100.0" in capsys.readouterr().out


def test_the_gap_needs_words_and_ears(run):
    with pytest.raises(MindpaceError, match="with its words"):
        run("out.json", "", words="")
    with pytest.raises(MindpaceError, match="a model that hears"):
        run("out.json", "", ears=None)
