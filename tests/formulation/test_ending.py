import pytest

from mindpace.formulation.ending import AFTERTHOUGHT, BEAT, BREATH, COMMA, Ending
from mindpace.formulation.recogniser import Transcript

SURE, UNSURE = Ending(sentence=0.8, message=0.98), Ending(sentence=1e-4, message=0.9)


@pytest.mark.parametrize(
    ("ending", "transcript", "doubt"),
    [
        (SURE, Transcript("Where is the station?"), 0),
        (SURE, Transcript("I am lost. Show me the station."), AFTERTHOUGHT),
        (SURE, Transcript("Stop the music."), COMMA),
        (SURE, Transcript("How far is the station."), 0),
        (UNSURE, Transcript("Where is the?"), 1),
        (SURE, Transcript("Where can I find it?", last_word=0.03), 1),
        (SURE, Transcript("Hello there. I am lost."), BREATH),
        (UNSURE, Transcript("I am looking for a."), 1),
        (Ending(sentence=0.8, message=0.05), Transcript("Yesterday the train was late."), BREATH),
        (UNSURE, Transcript("Yes, please."), BEAT),
        (UNSURE, Transcript("Tuesday."), BEAT),
        (UNSURE, Transcript("Um."), 1),
        (SURE, Transcript("Open locker four, one."), 1),
        (SURE, Transcript("The booking number is 41."), 1),
        (SURE, Transcript("My pin is 41?"), 1),
        (SURE, Transcript("555."), 1),
        (SURE, Transcript("Dial 0207."), 1),
        (SURE, Transcript("What is 6 times 41?"), 0),
    ],
)
def test_doubt(ending, transcript, doubt):
    assert ending.doubt(transcript) == doubt
