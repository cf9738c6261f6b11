"""Which models the local back ends can run."""

import json
from typing import Any

from mindpace import models
from mindpace.errors import MindpaceError

CONVERTIBLE = ("llama", "mistral", "qwen2", "qwen3")
# With these, a position's angles do not depend on how long the text is, within the model's own limit.
STEADY_ROPES = ("default", "linear", "dynamic", "yarn", "llama3")


class TorchOnlyError(MindpaceError):
    """The model has no quantised form."""


def check_convertible(base: str) -> None:
    """It reads only config.json, so a refusal comes before the weights are downloaded."""
    try:
        config = json.loads((models.fetch(base, ["config.json"]) / "config.json").read_bytes())
        kind, activation = config["model_type"], config.get("hidden_act", "silu")
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise MindpaceError(f"model {base!r} is not a transformers model: it has no usable config.json") from error
    if "quantization_config" in config:
        raise MindpaceError(f"model {base!r} is already quantised: use its original, or a server with --llm-url")
    if kind not in CONVERTIBLE or activation != "silu":
        raise TorchOnlyError(
            f"int8 and int4 are for {', '.join(CONVERTIBLE)} models with SiLU, and {base!r} is {kind} with "
            f"{activation}: use --precision fp32 or bf16"
        )


def check_lanes(config: Any, capacity: int) -> None:
    """Lanes need every layer to attend by the mask alone, and each key to carry its position in it.

    `config` is a transformers config.
    """
    config = config.get_text_config(decoder=True)
    window = getattr(config, "sliding_window", None) or capacity
    layers = set(getattr(config, "layer_types", None) or ["sliding_attention"])
    ropes = getattr(config, "rope_parameters", None) or {}
    kinds = {rope["rope_type"] for rope in ([ropes] if "rope_type" in ropes else ropes.values()) if rope}
    if others := layers - {"full_attention", "sliding_attention"}:
        fault = f"has {min(others)} layers"
    elif "sliding_attention" in layers and window < capacity:
        fault = f"attends through a sliding window of {window} tokens"
    elif not kinds or getattr(config, "alibi", False):
        fault = "has no rotary positions"
    elif unsteady := kinds - set(STEADY_ROPES):
        fault = f"scales its positions by {min(unsteady)}"
    else:
        return
    raise MindpaceError(f"this {config.model_type} model {fault}, so it can run only in a server: see --llm-url")
