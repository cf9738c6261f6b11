"""The values of the language model's settings. `mindpace --help` reads them, so this imports nothing slow."""

from typing import Literal

Quantised = Literal["int8", "int4"]
Unquantised = Literal["fp32", "bf16"]
Precision = Literal[Quantised, Unquantised]
Audio = Literal["words", "input_audio", "prompt_embeds"]
