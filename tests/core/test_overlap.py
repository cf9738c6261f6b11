import pytest

from mindpace.core.overlap import Words, classify


@pytest.mark.parametrize(
    ("text", "last_word", "words"),
    [
        ("...", 1, Words.NONE),
        ("Mm-hmm.", 1, Words.BACKCHANNEL),
        ("M. H. M.", 1, Words.BACKCHANNEL),
        ("Uh-huh, yeah, OK.", 1, Words.BACKCHANNEL),
        ("Oh, that's really interesting.", 1, Words.BACKCHANNEL),
        ("No way!", 1, Words.BACKCHANNEL),
        ("Fair enough.", 1, Words.BACKCHANNEL),
        ("You're right.", 1, Words.BACKCHANNEL),
        ("Please go on.", 1, Words.BACKCHANNEL),
        ("Oh, I see what you mean.", 1, Words.BACKCHANNEL),
        ("How very strange.", 1, Words.BACKCHANNEL),
        ("How much?", 0.3, Words.REQUEST),
        ("That's expensive.", 0.9, Words.SHORT_REQUEST),
        ("Never mind.", 0.3, Words.REQUEST),
        ("Although.", 0.4, Words.BACKCHANNEL),
        ("Tuesday.", 0.9, Words.SHORT_REQUEST),
        ("No.", 0.2, Words.SHORT_REQUEST),
        ("That's enough.", 0.9, Words.SHORT_REQUEST),
        ("Right, but which one?", 0.2, Words.REQUEST),
        ("Got.", None, Words.BACKCHANNEL),
        ("Hold on a.", None, Words.REQUEST),
    ],
)
def test_words_over_a_reply(text, last_word, words):
    assert classify(text, last_word) is words


def test_yeah_is_an_answer_to_a_question():
    assert classify("Yeah.", 1, answering=True) is Words.SHORT_REQUEST
    assert classify("You.", 0.05, answering=True) is Words.BACKCHANNEL, "a cough is none"
