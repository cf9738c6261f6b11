import numpy as np
import pytest

from mindpace.core.conversation import Item, TimedWord
from mindpace.runtime.playout import Playout
from mindpace.runtime.speaker import Spoken


def test_a_paused_reply_resumes_at_the_start_of_the_cut_word():
    playout = Playout(rate=100)
    words = [TimedWord("one", 0, 0.15), TimedWord(" two", 0.15, 0.4), TimedWord(" three", 0.4, 0.5)]
    playout.add(Spoken(np.arange(50, dtype=np.float32), words))
    before = [playout.take(now, last=True) for now in (0, 0.1)]
    playout.pause()
    assert not len(playout.take(0.5, last=True)[0])
    playout.resume()
    after = [playout.take(now, last=True) for now in (1, 1.1, 1.2, 1.3)]
    assert np.concatenate([audio for audio, _ in before + after]).tolist() == [*range(20), *range(15, 50)]
    assert [(word.text, round(word.start, 2)) for _, words in before + after for word in words] == [
        ("one", 0),
        (" two", 0.15),
        (" three", 0.45),
    ]
    assert playout.longest_stall == 0


@pytest.mark.parametrize(("cut_after", "heard"), [(0.3, ""), (0.5, "strawberry")])
def test_a_word_that_starts_again_is_not_heard_by_halves(cut_after, heard):
    item = Item("a", "assistant", "", words=[TimedWord("strawberry", 0, 0.8)])
    item.repeat_last_word(cut_after)
    item.keep_heard(cut_after + 0.3)
    assert item.text == heard
