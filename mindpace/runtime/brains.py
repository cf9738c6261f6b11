"""The weights that all calls share."""

import math
import time
from dataclasses import dataclass, replace

import numpy as np

from mindpace.articulation.choice import choose
from mindpace.articulation.voice import NoVoice, Voice
from mindpace.core.clock import RATE
from mindpace.core.conversation import Message, Token
from mindpace.core.steps import finish
from mindpace.core.thinking import Mode
from mindpace.formulation import backends
from mindpace.formulation.cache import Cache, Text
from mindpace.formulation.call_writer import vocabulary
from mindpace.formulation.checkpoint import find
from mindpace.formulation.decode import Server
from mindpace.formulation.ears import Ears, ears_for
from mindpace.formulation.fake_detector import FakeDetector, load_fake_detector
from mindpace.formulation.language_model import LanguageModel
from mindpace.formulation.prompt import Prompter
from mindpace.formulation.recogniser import Recogniser, Transcript, load_recogniser
from mindpace.runtime.config import Config
from mindpace.runtime.speaker import Speaker
from mindpace.runtime.vad import Detector, Silero

TIMED_PASSES = 5


@dataclass(frozen=True)
class Brains:
    detector: Detector
    recogniser: Recogniser
    language_model: LanguageModel
    voice: Voice
    server: Server | None = None
    """If there is one, it writes the replies, and `language_model` only judges the end of a turn."""
    paced: bool = False
    ears: Ears | None = None
    token_seconds: float = 0
    """How long this machine takes to write a token; 0 if that is not known."""
    fake_detector: FakeDetector | None = None

    def think_mode(self, chosen: Mode | None) -> Mode:
        return chosen or ("speak-first" if self.paced else "off")


def load_brains(config: Config, language_model: LanguageModel | None = None, *, speaks: bool = True) -> Brains:
    """Fetch and prepare what is missing, load it, and run everything once so that the first caller does not pay.

    Brains that only write have no voice, and no caller to hurry for.
    """
    choice = choose(config.voice) if speaks else None  # A wrong name fails before any download.
    fakes = load_fake_detector(config.detect, config.threads, device=config.device) if config.detect else None
    checkpoint, server = find(config.model), _server(config)
    language_model = language_model or backends.load(checkpoint, config.threads, config.precision, config.device)
    voice = choice.load(config.threads, config.device) if choice else NoVoice()
    recogniser = load_recogniser(config.recogniser, config.threads)
    frames_are_read = server is None or config.llm_audio == "prompt_embeds"
    ears = ears_for(checkpoint, language_model, config.threads, config.hear) if frames_are_read else None
    paced = checkpoint.description.paced and server is None
    brains = Brains(Silero(), recogniser, language_model, voice, server, paced, ears, fake_detector=fakes)
    if not speaks:
        return brains
    audio = np.concatenate([spoken.audio for spoken in Speaker(voice, RATE).read(["Is everything ready?"])])
    heard = finish(recogniser.transcribe(audio, Transcript()))
    prompt = Prompter(language_model.chat, language_model.capacity, config.history_tokens).build(
        config.instructions, [Message("", "user", heard.text)]
    )
    token_seconds = _time_token(language_model, prompt.tokens)
    vocabulary(language_model.chat)
    if ears:
        ears.frames(audio, words=True)
    return brains if server else replace(brains, token_seconds=token_seconds)


def _time_token(model: LanguageModel, prompt: list[Token]) -> float:
    """The quickest of a few passes, since other work on the machine can only slow one."""
    cache, quickest = Cache(model), math.inf
    for _ in range(TIMED_PASSES):  # The first reads the whole prompt, and the others its last token again.
        began = time.monotonic()
        finish(cache.follow({"speaker": Text(prompt, [len(prompt) - 1])}))
        quickest = min(quickest, time.monotonic() - began)
    return quickest


def _server(config: Config) -> Server | None:
    if config.llm_url is None:
        return None
    from mindpace.formulation.remote import RemoteServer

    key = config.llm_key.get_secret_value() if config.llm_key else None
    return RemoteServer(config.llm_url, config.llm_model, key, config.stall_seconds, config.llm_audio)
