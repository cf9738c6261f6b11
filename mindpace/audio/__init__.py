"""Audio files, wire formats and levels."""

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float32]
"""Mono audio between -1 and 1."""
