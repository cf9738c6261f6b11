import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mindpace.core.overlap import Words
from mindpace.core.turns import Action, Frame, Heard, Idle, Judged, Muted, Rules, Sound, advance, awaits_judgement

RULES = Rules(shortest_wait=3000, longest_wait=12_000, dip=1000, interval=8000)
VOICE, NOISE, QUIET = Sound.VOICE, Sound.NOISE, Sound.QUIET
PAUSE = [Frame(0, VOICE), Frame(1000, QUIET), Heard(1000, Words.REQUEST)]
OVERLAP = [Frame(0, VOICE, True), Frame(1000, QUIET, True)]


def play(events, rules=RULES):
    state, actions = Idle(), []
    for event in events:
        state, actions = advance(rules, state, event)
    return state, [action.name for action in actions]


@pytest.mark.parametrize(
    ("events", "last_actions"),
    [
        ([Frame(0, NOISE)], []),
        ([Frame(0, VOICE)], ["BEGIN", "ANNOUNCE"]),
        ([Frame(0, VOICE), Frame(8000, VOICE)], ["FOLLOW"]),
        ([Frame(0, VOICE), Frame(999, QUIET)], []),
        ([Frame(0, VOICE), Frame(1000, QUIET)], ["SPECULATE"]),
        ([*PAUSE, Frame(2000, VOICE)], ["REWIND"]),
        ([*PAUSE, Frame(99_000, QUIET)], []),
        ([*PAUSE, Frame(3000, QUIET), Judged(1000, 0)], ["COMMIT"]),
        ([*PAUSE, Judged(1000, 0), Frame(2999, QUIET)], []),
        ([*PAUSE, Judged(1000, 0), Frame(3000, QUIET)], ["COMMIT"]),
        ([*PAUSE, Judged(1000, 0), Frame(3000, NOISE)], []),
        ([*PAUSE, Judged(1000, 0), Frame(6000, NOISE)], ["COMMIT"]),
        ([*PAUSE, Judged(1000, 0.5), Frame(5999, QUIET)], []),
        ([*PAUSE, Judged(1000, 0.5), Frame(6000, QUIET)], ["COMMIT"]),
        ([*PAUSE, Judged(1000, 1), Muted()], ["COMMIT"]),
        ([*PAUSE, Frame(2000, VOICE), Frame(9000, QUIET), Judged(1000, 0)], []),
        ([*PAUSE, Heard(1000, Words.NONE), Judged(1000, 0), Frame(3000, QUIET)], ["DISCARD"]),
        (OVERLAP[:1], ["BEGIN", "PAUSE_REPLY"]),
        ([*OVERLAP, Heard(1000, Words.REQUEST)], ["ANNOUNCE"]),
        ([*OVERLAP, Heard(1000, Words.BACKCHANNEL), Judged(1000, 1), Frame(4800, QUIET, True)], ["RESUME_REPLY"]),
        ([*OVERLAP, Heard(1000, Words.SHORT_REQUEST), Judged(1000, 1), Frame(2000, VOICE, True)], ["REWIND"]),
        (
            [*OVERLAP, Heard(1000, Words.SHORT_REQUEST), Judged(1000, 1), Frame(2080, QUIET, True)],
            ["ANNOUNCE", "SPECULATE"],
        ),
        ([*OVERLAP, Frame(2000, QUIET, False)], ["ANNOUNCE"]),
    ],
)
def test_turns(events, last_actions):
    assert play(events)[1] == last_actions


def test_manual_turns_are_followed_but_never_ended():
    manual = Rules(1, 1, automatic=False, dip=1000)
    assert play([Frame(0, VOICE, True)], manual)[1] == ["BEGIN"]
    assert play([*PAUSE, Judged(1000, 0), Frame(99_000, QUIET)], manual)[1] == []


def test_the_idle_timeout_counts_from_the_end_of_the_reply():
    rules = Rules(1, 1, idle_timeout=5000)
    assert play([Frame(4000, QUIET, True), Frame(8999, QUIET)], rules)[1] == []
    assert play([Frame(4000, QUIET, True), Frame(9000, QUIET)], rules)[1] == ["TIME_OUT"]


STEPS = st.one_of(
    st.tuples(st.sampled_from(Sound), st.booleans(), st.integers(1, 4000)),
    st.tuples(st.sampled_from(Words), st.floats(0, 1)),
    st.just(Muted()),
)
ENDINGS = {Action.COMMIT, Action.DISCARD, Action.RESUME_REPLY}


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(STEPS, max_size=60))
def test_in_any_order_each_turn_begins_once_and_ends_once(steps):
    state, now, asked, log = Idle(), 0, [], []

    def feed(event):
        nonlocal state
        state, actions = advance(RULES, state, event)
        asked.extend(now for action in actions if action is Action.SPECULATE)
        log.extend(actions)

    def answer(words, doubt):
        if asked:
            upto = asked.pop(0)
            feed(Heard(upto, words))
            feed(Judged(upto, doubt))

    for step in [*steps, (QUIET, True, 20_000)]:
        match step:
            case (sound, replying, length):
                now += length
                feed(Frame(now, sound, replying))
            case (words, doubt):
                answer(words, doubt)
            case _:
                feed(step)
    assert isinstance(state, Idle) or awaits_judgement(RULES, state)
    while asked:
        answer(Words.REQUEST, 1)
    assert isinstance(state, Idle)

    floor = None
    for action in log:
        if action is Action.BEGIN:
            assert floor is None
            floor = "begun"
        elif action is Action.ANNOUNCE:
            assert floor == "begun"
            floor = "announced"
        elif action in ENDINGS:
            assert floor == ("begun" if action is Action.RESUME_REPLY else "announced")
            floor = None
        else:
            assert floor is not None
