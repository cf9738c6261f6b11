"""Silero's voice activity detector, from the file in its package. Importing the package itself would load torch."""

from collections.abc import Callable
from importlib.metadata import distribution
from pathlib import Path
from typing import Protocol

import numpy as np

from mindpace.audio import Samples
from mindpace.core.clock import RATE
from mindpace.inference import open_session

CONTEXT = 64


class Detector(Protocol):
    def begin(self) -> Callable[[Samples], float]:
        """A function from one call's successive windows of two frames to the probability that each is speech."""


class Silero:
    def __init__(self) -> None:
        file = distribution("silero-vad").locate_file("silero_vad/data/silero_vad.onnx")
        self._session = open_session(Path(str(file)), threads=1)

    def begin(self) -> Callable[[Samples], float]:
        state = np.zeros((2, 1, 128), np.float32)
        window = np.zeros(CONTEXT, np.float32)

        def probability(samples: Samples) -> float:
            nonlocal state, window
            window = np.concatenate([window[-CONTEXT:], samples])
            speech, state = self._session.run(None, {"input": window[None], "state": state, "sr": np.array(RATE)})
            return float(speech.item())

        return probability
