from hypothesis import given, settings
from hypothesis import strategies as st

from mindpace.core.pacer import Pacer


def test_the_lead_goes_at_once_and_the_rest_as_it_is_played():
    pacer = Pacer(lead=100)
    assert pacer.allowance(now=5000) == 100
    pacer = pacer.send(100, now=5000)
    assert [(pacer.allowance(now), pacer.played(now)) for now in (5000, 5030, 5500)] == [(0, 0), (30, 30), (100, 100)]


def test_running_dry_is_a_stall_but_a_pause_is_not():
    pacer = Pacer(lead=100).send(100, now=1000)
    assert pacer.longest_stall == 0
    assert pacer.send(10, now=1250).longest_stall == 150
    assert pacer.pause().send(10, now=1250).longest_stall == 0


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 300), st.integers(1, 300))))
def test_it_agrees_with_a_loudspeaker(steps):
    pacer, now, queued, played = Pacer(lead=100), 0, 0, 0
    for elapsed, ready in steps:
        now, played, queued = now + elapsed, played + min(queued, elapsed), max(0, queued - elapsed)
        count = min(ready, pacer.allowance(now))
        pacer, queued = pacer.send(count, now), queued + count
        assert queued <= 100
        assert pacer.played(now) == played
