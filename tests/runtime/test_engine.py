import math

from mindpace.formulation.question import Question
from mindpace.runtime.brains import Brains
from mindpace.runtime.config import Config
from mindpace.runtime.engine import Engine, Finished, Job
from mindpace.runtime.mind import Mind
from mindpace.runtime.reply import Reply, Request
from mindpace.runtime.speaker import Spoken
from tests.scripted import Loudness, ScriptedModel, ToneRecogniser, ToneVoice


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


def test_jobs_that_are_due_together_take_turns():
    engine, log = Engine(), []
    for steps in ("ab", "xy"):
        add(engine, log, steps, lambda now: now + 1)
    for _ in range(4):
        engine.step()
    assert log == ["a", "x", "b", "y"]


def test_a_reply_about_to_run_dry_goes_before_one_that_has_not_started():
    brains = Brains(Loudness(), ToneRecogniser(), ScriptedModel(), ToneVoice())
    brains.language_model.reply = "word " * 100
    playing, starting = (Reply(Mind(brains, Config()), brains.voice, Request(Question("", ()))) for _ in range(2))
    playing.released = starting.released = True
    first = next(output for output in playing.steps() if isinstance(output, Spoken))
    playing.played = len(first.audio) / 24_000 - 0.1
    assert playing.deadline(0) < starting.deadline(0)
