import numpy as np
import pytest

from mindpace.core.clock import RATE
from mindpace.training.evaluation.scoring import Reply
from mindpace.training.rewards.content import exact_match_reward, intelligibility_reward, similarity_reward
from mindpace.training.rewards.embedding import Embedder
from mindpace.training.rows import Row, Turn
from tests.scripted import ToneRecogniser, tones


@pytest.mark.parametrize(
    "reply, answer, reward",
    [
        ("It is seven.", "7", 1),
        ("[bright] It is 7.", "Seven.", 1),
        ("It is twenty-seven.", "seven", 0),
        ("It is one.", "one", 1),
        ("It is 7, 8 or 9.", "7", 0),
        ("That would be PARIS!", "Paris", 1),
        ("It is the Seven Sisters.", "seven sisters", 1),
        ("[calm] Hello.", "calm", 0),
        ("", "7", 0),
    ],
)
def test_exact_match(reply, answer, reward):
    assert exact_match_reward(reply, answer) == reward


def test_a_row_brings_its_question():
    row = Row(messages=(Turn(role="user", content="What do 3 teas cost at 4 dollars?"),), answer="12")
    assert exact_match_reward("Twelve dollars for the 3 teas.", row) == 1
    assert exact_match_reward(Reply("It is 12", cut_short=True), row) == 0
    assert exact_match_reward("Twelve.", row.model_copy(update={"answer": None})) is None


@pytest.mark.parametrize(
    "said, text, reward",
    [
        ("where is the station", "[calm] Where is the station?", 1),
        ("where is the trains", "Where is the station?", 0.75),
        ("hello where is the station", "Stop.", 0),
        ("1", "Stop.", 0),
        ("1", "", 0),
    ],
)
def test_intelligibility(said, text, reward):
    assert intelligibility_reward(ToneRecogniser(), tones(said, RATE), text) == reward


def test_audio_without_sound_never_reaches_the_recogniser():
    recogniser = ToneRecogniser()
    for audio in (np.zeros(0), np.zeros(RATE), np.full(RATE, np.nan)):
        assert intelligibility_reward(recogniser, audio.astype(np.float32), "Hello.") == 0
    assert not recogniser.clips


def test_similarity_is_a_clipped_cosine():
    vectors = {"east": [2, 0], "north east": [3, 4], "west": [-1, 0], "nowhere": [0, 0]}
    rewards = [similarity_reward(lambda text: np.array(vectors[text]), text, "East.") for text in [*vectors, "..."]]
    assert rewards == pytest.approx([1, 0.6, 0, 0, 0])


@pytest.mark.models
def test_minilm_knows_a_paraphrase():
    embed, reference = Embedder(), "The train leaves at 7."
    assert similarity_reward(embed, "the train leaves at seven", reference) == pytest.approx(1)
    assert similarity_reward(embed, "Your train departs at seven o'clock.", reference) > 0.6
    assert similarity_reward(embed, "Penguins eat fish. " * 500, reference) < 0.2
