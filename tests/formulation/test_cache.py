import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mindpace.core.steps import finish
from mindpace.formulation.cache import PREFILL_STEP, Cache, Text


class Fingerprints:
    """A model whose one logit is a hash of all that a token sees, so any wrong slot or position shows."""

    def __init__(self, capacity=400):
        self.capacity = capacity
        self.slots = []
        self.passes = []

    def new_memory(self):
        return self

    def forward(self, tokens, positions, visible, wanted):
        self.slots[visible.shape[1] - len(tokens) :] = zip(positions, tokens, strict=True)
        assert len(self.slots) == visible.shape[1] <= self.capacity
        self.passes.append(len(tokens))
        seen = (sorted(self.slots[slot] for slot in np.flatnonzero(visible[row])) for row in wanted)
        return np.array([fingerprint(pairs) for pairs in seen]).reshape(-1, 1)

    def move(self, slots, start):
        self.slots[start:] = [self.slots[slot] for slot in slots]


def fingerprint(pairs):
    return hash(tuple(pairs))


def last(tokens):
    return Text(tokens, [len(tokens) - 1])


def test_only_what_differs_is_computed():
    cache = Cache(model := Fingerprints())
    finish(cache.follow({"speaker": Text(range(100))}))
    finish(cache.follow({"speaker": Text([*range(90), 7, 8])}))
    assert sum(model.passes) == 102
    assert max(model.passes) <= PREFILL_STEP + 1


def test_two_lanes_share_their_start_and_one_pass():
    cache = Cache(model := Fingerprints())
    finish(cache.follow({"thinker": Text(range(20))}))
    finish(cache.follow({"thinker": last([*range(20), 1]), "speaker": last([*range(15), 2, 3])}))
    assert (model.passes, len(model.slots)) == ([20, 3], 23)


def test_an_idle_lane_gives_way_when_the_cache_is_full():
    cache = Cache(Fingerprints(capacity=30))
    finish(cache.follow({"thinker": Text([1] * 25)}))
    logits = finish(cache.follow({"speaker": last([2] * 30)}))
    assert logits["speaker"].item() == fingerprint(enumerate([2] * 30))
    with pytest.raises(ValueError, match="31 tokens do not fit"):
        finish(cache.follow({"speaker": last([2] * 31)}))


EDIT = st.tuples(st.integers(0, 60), st.lists(st.integers(0, 2), min_size=1, max_size=50))


@settings(derandomize=True, deadline=None)
@given(st.lists(st.dictionaries(st.sampled_from(["speaker", "thinker"]), EDIT, min_size=1), max_size=12))
def test_after_any_edits_each_lane_gives_what_a_fresh_cache_would(rounds):
    cache, latest = Cache(Fingerprints()), []
    for edits in rounds:
        texts = {lane: [*latest[:kept], *added] for lane, (kept, added) in edits.items()}
        logits = finish(
            cache.follow({lane: Text(text, [len(text) // 2, len(text) - 1]) for lane, text in texts.items()})
        )
        for lane, latest in texts.items():
            expected = [fingerprint(enumerate(latest[: len(latest) // 2 + 1])), fingerprint(enumerate(latest))]
            assert logits[lane].ravel().tolist() == expected
