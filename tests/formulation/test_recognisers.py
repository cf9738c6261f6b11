import numpy as np
import pytest

from mindpace.core.steps import finish
from mindpace.formulation.recogniser import Transcript, load_recogniser, tidy
from mindpace.measures import word_error

SENTENCE = "The children walked down to the river and watched the boats go by."


@pytest.fixture(scope="module", params=["default", "openai/whisper-tiny"])
def recogniser(request):
    return request.getfixturevalue("moonshine") if request.param == "default" else load_recogniser(request.param, 2)


@pytest.mark.models
def test_speech_is_recognised_whatever_the_draft(recogniser, say):
    audio = say(SENTENCE, 16_000)
    fresh = finish(recogniser.transcribe(audio, Transcript()))
    assert word_error([SENTENCE], [fresh.text]) < 0.1
    for earlier in (audio[:24_000], say("Something else entirely was said before this.", 16_000)):
        draft = finish(recogniser.transcribe(earlier, Transcript()))
        assert word_error([fresh.text], [finish(recogniser.transcribe(audio, draft)).text]) == 0


@pytest.mark.models
def test_a_few_samples_are_no_fault(recogniser):
    assert len(finish(recogniser.transcribe(np.zeros(10, np.float32), Transcript())).text) < 40


@pytest.mark.models
def test_a_good_draft_saves_steps(moonshine, say):
    audio = say(SENTENCE, 16_000)
    draft = finish(moonshine.transcribe(audio, Transcript()))
    assert len(list(moonshine.transcribe(audio, draft))) <= 3 < len(draft.tokens)


@pytest.mark.parametrize(
    ("raw", "tidied"),
    [
        ("\"'Is it late?'", "Is it late?"),
        ("Play the boys' song,", "Play the boys' song."),
        ("It's fine", "It's fine."),
        ("...", ""),
    ],
)
def test_tidy(raw, tidied):
    assert tidy(raw) == tidied
