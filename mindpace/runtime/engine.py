"""Runs the models' work for all calls on one thread, most urgent step first."""

import math
import threading
import time
from collections.abc import Callable, Generator
from dataclasses import dataclass

RECHECK_SECONDS = 0.05  # A resting job's deadline moves with playback, which sends no signal.


@dataclass(frozen=True)
class Finished:
    value: object


@dataclass(eq=False)
class Job:
    """Work cut into steps of some tens of milliseconds. Both callables run on the engine's thread."""

    steps: Generator[object, None, object]
    deadline: Callable[[float], float]
    """Given the time, when the next step is needed; infinity to rest. Jobs that are due together take turns."""
    deliver: Callable[[object], None]
    """Gets what the steps yield (but for None), and then `Finished` or the exception that ended them."""
    stepped_at: float = 0


class Engine:
    def __init__(self) -> None:
        self._jobs: list[Job] = []
        self._changed = threading.Condition()
        self._running = True

    def add(self, job: Job) -> None:
        with self._changed:
            if job not in self._jobs:
                job.stepped_at = time.monotonic()
                self._jobs.append(job)
            self._changed.notify()

    def remove(self, job: Job) -> None:
        """A step that is under way still finishes. Adding the job again continues it."""
        with self._changed:
            if job in self._jobs:
                self._jobs.remove(job)

    def wake(self) -> None:
        """A resting job's deadline may have moved."""
        with self._changed:
            self._changed.notify()

    def step(self) -> bool:
        """Run the most urgent job's next step. False if there was nothing to do."""
        job = self._schedule()
        if job is None:
            return False
        try:
            output = next(job.steps)
        except StopIteration as end:
            output = Finished(end.value)
        except Exception as error:  # One call's fault must not stop the others.
            output = error
        job.stepped_at = time.monotonic()
        if isinstance(output, Finished | Exception):
            self.remove(job)
        if output is not None:
            job.deliver(output)
        return True

    def run(self) -> None:
        while self._running:
            if not self.step():
                with self._changed:
                    if self._running and self._schedule() is None:
                        self._changed.wait(RECHECK_SECONDS if self._jobs else None)

    def stop(self) -> None:
        with self._changed:
            self._running = False
            self._changed.notify()

    def _schedule(self) -> Job | None:
        now = time.monotonic()
        with self._changed:
            deadlines = {job: job.deadline(now) for job in self._jobs}
        for job in [job for job, deadline in deadlines.items() if deadline == math.inf]:
            job.stepped_at = now  # Resting is no stall.
            del deadlines[job]
        return min(deadlines, key=lambda job: (deadlines[job], job.stepped_at), default=None)
