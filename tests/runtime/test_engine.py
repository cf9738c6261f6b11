import math

from mindpace.runtime.engine import Engine, Finished, Job


def add(engine, log, steps, deadline):
    job = Job((step for step in steps), deadline, log.append)
    engine.add(job)
    return job


def test_the_nearest_deadline_goes_first_at_every_step():
    engine, log = Engine(), []
    add(engine, log, "ab", lambda now: now + 2)
    engine.step()
    add(engine, log, "x", lambda now: now + 1)
    while engine.step():
        pass
    assert log == ["a", "x", Finished(None), "b", Finished(None)]


def test_a_resting_or_removed_job_waits_and_then_continues():
    engine, log = Engine(), []
    add(engine, log, "z", lambda _: math.inf)
    job = add(engine, log, "ab", lambda now: now)
    engine.step()
    engine.remove(job)
    assert not engine.step()
    engine.add(job)
    engine.step()
    assert log == ["a", "b"]


def test_a_job_that_raises_ends_alone():
    engine, log = Engine(), []
    add(engine, log, (1 / number for number in [0, 1]), lambda now: now)
    add(engine, log, "a", lambda now: now + 1)
    while engine.step():
        pass
    assert isinstance(log[0], ZeroDivisionError)
    assert log[1:] == ["a", Finished(None)]
