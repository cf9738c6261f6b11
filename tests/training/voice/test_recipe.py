"""`train voice` from end to end, with real teachers and a small random codec."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
import torch

from mindpace import checkpoints, models
from mindpace.articulation.design import KIND, VERSION, Design
from mindpace.articulation.rvq import SHIPPED, RvqVoice
from mindpace.articulation.timing import FRAME, POINTS, RATE
from mindpace.audio.files import write_audio
from mindpace.core.styles import NEUTRAL
from mindpace.errors import MindpaceError
from mindpace.training import recipes
from mindpace.training.voice import corpus, losses, sources
from mindpace.training.voice.examples import Example
from mindpace.training.voice.teacher import teach
from tests.articulation.test_voices import WORDS, drain
from tests.articulation.tiny import DESIGN, random_network, save_codec
from tests.codec.tiny import save_tiny_mimi

LINES = ["Good morning.", "It may rain today.", "We have 2 cats."]


@pytest.fixture(scope="module")
def codec(tmp_path_factory):
    for teacher in ("ljspeech", "john"):  # Loaded from the usual cache, before it is moved.
        teach(teacher, "a")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(models, "CACHE", tmp_path_factory.mktemp("cache"))
        yield save_codec(tmp_path_factory.mktemp("codec"))


@pytest.fixture(scope="module")
def distilled(codec, tmp_path_factory):
    out = tmp_path_factory.mktemp("distilled")
    recipes.train("voice", out=out, size="tiny", model=codec, assignments=["sentences=6"])
    return out


@pytest.fixture
def recordings(codec, tmp_path):
    rows = [f"{number}.flac,{line}" for number, line in enumerate(LINES)]
    for number, line in enumerate(LINES):
        write_audio(tmp_path / "sam" / f"{number}.flac", teach("john", line)[0], RATE)
    (tmp_path / "sam/metadata.csv").write_text("\n".join(["file_name,transcript", *rows]))
    return tmp_path / "sam"


def random_example(text, frames):
    draw = np.random.default_rng(frames).random
    return Example(
        phonemes=np.array(list(map(ord, text)), np.int32),
        durations=np.full(len(text), frames * FRAME / len(text), np.float32),
        energy=-40 * draw(len(text), np.float32),
        pitch=7 + draw(frames * POINTS, np.float32),
        phase=6 * draw(frames * POINTS, np.float32),
        latents=draw((frames, DESIGN.latent_width)).astype(np.float16),
        variation=np.array([1.2, 2], np.float32),
    )


@torch.no_grad()
def test_padding_leaves_the_loss_alone(monkeypatch):
    monkeypatch.setattr(losses, "UNFINISHED", 0)
    short, long = (0, random_example("a kat.", 6)), (1, random_example("a kat sat in a bas", 18))
    alone, other, both = (
        losses.losses(DESIGN, "cpu", random_network(), batch) for batch in ([short], [long], [short, long])
    )
    for name, mean in both.items():
        torch.testing.assert_close(mean, (alone[name] + 3 * other[name]) / 4, rtol=1e-4, atol=0)


def test_an_unfinished_sentence_hides_its_end_from_the_network(monkeypatch):
    monkeypatch.setattr(losses, "UNFINISHED", 1)
    network, seen = random_network(), set()
    network.register_forward_pre_hook(lambda _, inputs: seen.add(int(inputs[0].count_nonzero())))
    random.seed(0)
    for _ in range(30):
        assert losses.losses(DESIGN, "cpu", network, [(0, random_example("a kat sat.", 5))])["loss"].isfinite()
    assert seen == {1, 2, 5, 6}


@pytest.mark.models
def test_a_distilled_voice_learns_and_speaks(distilled):
    rows = [json.loads(line) for line in (distilled / "metrics.jsonl").read_text().splitlines()]
    first, *_, last = [row["loss"] for row in rows if "loss" in row]
    assert last < 0.9 * first
    assert {array.dtype for array in checkpoints.load(distilled, KIND, VERSION)[1].values()} == {np.dtype("float16")}

    speech = RvqVoice(1, distilled).begin("ljspeech")
    end = speech.add(WORDS, None, NEUTRAL)[-1]
    assert 1.5 * RATE < len(drain(speech, 1)) == end < 6 * RATE


@pytest.mark.models
def test_recordings_teach_an_earlier_voice_a_new_speaker(distilled, recordings, tmp_path):
    steps = ["steps=1", "learning_rate=1e-6", "copies=1"]
    recipes.train("voice", out=tmp_path / "out", size="tiny", data=recordings, start=distilled, assignments=steps)

    design, earlier = Design.read(tmp_path / "out"), Design.read(distilled)
    assert (design.speakers, design.symbols, design.codec) == (["sam"], earlier.symbols, earlier.codec)
    assert 85 < 2 ** design.pitches[0] < 135 < 170 < 2 ** earlier.pitches[0]
    weights, before = (checkpoints.load(folder, KIND, VERSION)[1] for folder in (tmp_path / "out", distilled))
    for name, weight in before.items():
        np.testing.assert_allclose(weights[name], weight, atol=1e-3)


@pytest.mark.models
def test_finished_shards_are_kept_and_missing_ones_made_again(codec, monkeypatch, tmp_path):
    monkeypatch.setattr(models, "CACHE", tmp_path)
    lessons = [sources.Lesson(speaker, LINES[0]) for speaker in ("ljspeech", "john")]
    built = corpus.build(lessons, codec)
    kept, lost = tmp_path.glob("*/*")
    made_at = kept.stat().st_mtime_ns
    lost.unlink()
    again = corpus.build(lessons, codec)
    assert kept.stat().st_mtime_ns == made_at
    for speaker, (example,) in built.items():
        np.testing.assert_equal(vars(again[speaker][0]), vars(example))


@pytest.mark.models
@pytest.mark.parametrize(
    "rows, message",
    [
        (["0.flac,Hello"], "1.flac has no transcript"),
        ([f"{number}.flac,{'Far too many words. ' * 9}" for number in range(3)], "0.flac does not fit its transcript"),
        ([f"{number}.flac,It is a fine day" for number in range(3)], "at least two different sentences"),
    ],
)
def test_bad_recordings_are_refused(codec, recordings, tmp_path, rows, message):
    (recordings / "metadata.csv").write_text("\n".join(["file_name,transcript", *rows]))
    with pytest.raises(MindpaceError, match=message):
        recipes.train("voice", out=tmp_path / "out", size="tiny", data=recordings, model=codec)
    assert not (tmp_path / "out").exists()


def test_unknown_teachers_and_unfit_codecs_are_refused(tmp_path):
    with pytest.raises(MindpaceError, match="there is no teacher 'joan'; use john"):
        recipes.train("voice", out=tmp_path / "out", assignments=["teachers=joan"])
    with pytest.raises(MindpaceError, match="needs a Mimi with frames of 1920 samples"):
        recipes.train("voice", out=tmp_path / "out", model=save_tiny_mimi(tmp_path / "codec"))


def test_from_rvq_starts_from_the_shipped_voice(monkeypatch, tmp_path):
    starts = []
    monkeypatch.setattr("mindpace.training.voice.recipe.train", lambda run: starts.append(run.start))
    recipes.train("voice", out=tmp_path / "out", size="tiny", start=Path("rvq"))
    assert starts == [SHIPPED.resolve()]
