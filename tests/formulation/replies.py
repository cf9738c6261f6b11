"""Drives a writer as the runtime does, on any back end."""

import threading

from mindpace.core.steps import finish
from mindpace.formulation.cache import Cache
from mindpace.formulation.local_source import LocalSource
from mindpace.formulation.prompt import Prompter
from mindpace.formulation.writer import Writer


class Local:
    """A model in this process, with the interface of a server."""

    def __init__(self, model):
        self._model, self._cache = model, Cache(model)

    def source(self, question, wake):
        prompt = Prompter(self._model.chat, 4096, 1000).build(question.system, question.messages).tokens
        return LocalSource(self._model.chat, self._cache, prompt, self._model.capacity - len(prompt), question.offer)


class Asking:
    """It sleeps until it is woken, so a back end that forgets to wake it fails."""

    def __init__(self, backend, question, thought_limit=64):
        self._woken = threading.Event()
        self.source = backend.source(question, self._woken.set)
        self.writer = Writer(self.source, question, thought_limit)

    def wait(self):
        while not self.source.ready():
            assert self._woken.wait(60), "the source never became ready"
            self._woken.clear()

    def until(self, reached):
        while not reached(self.writer):
            idle = not self.writer.ready()
            finish(self.writer.write(0))
            if idle and not reached(self.writer) and (self.writer.thinking or not self.writer.pausing):
                self.wait()
        return self.writer

    def decoded(self, lead, limit=64):
        decode = self.source.start(lead, limit)
        while not decode.done:
            self.wait()
            finish(self.source.advance({"speaker": decode}))
        return decode


def reply(backend, question):
    return Asking(backend, question).until(lambda writer: writer.done)
