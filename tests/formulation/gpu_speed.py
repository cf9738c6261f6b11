"""Times the torch back end on a GPU, on random weights of SmolLM2's shapes: `python -m tests.formulation.gpu_speed`."""

import statistics
import tempfile
import time
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, LlamaConfig

from mindpace.core.steps import finish
from mindpace.formulation import backends
from mindpace.formulation.cache import Cache, Text
from mindpace.formulation.checkpoint import find
from tests.formulation.tiny_models import random_model

SIDES = "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads", "num_key_value_heads"
SHAPES = {"360M": (960, 2560, 32, 15, 5), "1.7B": (2048, 8192, 24, 32, 32)}
PROMPT_TOKENS, REPLY_TOKENS, CALLS = 256, 20, 5


def random_smollm(folder, size):
    random_model(folder)  # For its tokenizer.
    shape = dict(zip(SIDES, SHAPES[size], strict=True))
    config = LlamaConfig(**shape, vocab_size=49152, max_position_embeddings=8192, tie_word_embeddings=True)
    with torch.device("cuda"):
        AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    return find(str(folder))


def milliseconds(cache, length):
    """Until the logits after that many tokens are on the host."""
    start = time.perf_counter()
    finish(cache.follow({"speaker": Text(range(length), [length - 1])}))
    return 1000 * (time.perf_counter() - start)


def measure(model):
    """Each reply meets lengths that no earlier one had, as in a conversation."""
    prefills, tokens = [], []
    for call in range(CALLS):
        cache = Cache(model)
        prefills.append(milliseconds(cache, PROMPT_TOKENS))
        start = PROMPT_TOKENS + 1 + call * (REPLY_TOKENS + 1)
        milliseconds(cache, start)
        tokens += [milliseconds(cache, start + 1 + token) for token in range(REPLY_TOKENS)]
    return f"prefill {statistics.median(prefills):.1f} ms, token {statistics.median(tokens):.1f} ms"


if __name__ == "__main__":
    print(torch.cuda.get_device_name())
    for size in SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            print(size, measure(backends.load(random_smollm(Path(folder), size), threads=2, device="cuda")))
