"""The models that a written reply needs, which are the server's without its voice."""

import hashlib
from collections.abc import Sequence

from mindpace import checkpoints
from mindpace.articulation.voice import Speech
from mindpace.formulation import backends
from mindpace.formulation.checkpoint import find
from mindpace.formulation.ears import ears_for
from mindpace.formulation.recogniser import load_recogniser
from mindpace.runtime.brains import Brains, _server
from mindpace.runtime.config import Config
from mindpace.runtime.vad import Silero


class NoVoice:
    rate = 0
    speakers: Sequence[str] = ()

    def begin(self, speaker: str) -> Speech:
        raise RuntimeError("these brains were loaded without a voice")


def load_without_voice(config: Config) -> Brains:
    checkpoint, server = find(config.model), _server(config)
    model = backends.load(checkpoint, config.threads, config.precision, config.device)
    frames_are_read = server is None or config.llm_audio == "prompt_embeds"
    ears = ears_for(checkpoint, model, config.threads, config.hear) if frames_are_read else None
    recogniser = load_recogniser(config.recogniser, config.threads)
    return Brains(Silero(), recogniser, model, NoVoice(), server, checkpoint.description.paced and not server, ears)


def weights_digest(config: Config) -> str | None:
    """A run's folder keeps its name while it trains."""
    folder = find(config.model).folder
    if folder is None or not (folder / checkpoints.WEIGHTS).is_file():
        return None
    with (folder / checkpoints.WEIGHTS).open("rb") as weights:
        return hashlib.file_digest(weights, "sha256").hexdigest()[:16]
