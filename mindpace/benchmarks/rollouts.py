"""Times a batch of rollouts beside `transformers`' `generate`, on the same weights and questions."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from random import Random
from statistics import median

import numpy as np
import torch
from rich.console import Console
from rich.table import Table
from transformers import set_seed

from mindpace.formulation.checkpoint import find
from mindpace.formulation.network import Network
from mindpace.training import dialogues
from mindpace.training.brain import attention_for
from mindpace.training.evaluation.questions import asked
from mindpace.training.grpo.recipe import SIZES
from mindpace.training.pace import mix
from mindpace.training.policy.optimise import PolicySettings, roller_for
from mindpace.training.policy.rollouts import Roller
from mindpace.training.precision import quickest_dtype
from mindpace.training.rows import Row

OURS = "mindpace"


def compare(model: str, questions: int, group_size: int, repeats: int, device: str) -> None:
    settings = SIZES["cpu"].model_copy(update={"group_size": group_size})
    checkpoint, dtype = find(model), quickest_dtype(device)
    ours = Network(checkpoint, dtype, attention_for(checkpoint, device), deaf=True).to(device)
    network = Network(checkpoint, dtype, deaf=True).to(device)  # With transformers' own default attention.
    ways: dict[str, Callable[[Sequence[Row]], int]] = {
        OURS: partial(_roll, roller_for(ours, settings, voice=None), settings),
        "generate, all groups at once": partial(_generate, network, settings),
        "generate, a group at a time": lambda rows: sum(_generate(network, settings, [row]) for row in rows),
        f"{OURS}, with voice and codec": partial(_roll, roller_for(ours, settings, voice=settings.voice), settings),
    }
    seconds, tokens = defaultdict(list), defaultdict(list)
    for repeat in range(repeats + 1):  # The first warms each way up.
        rows = mix.word_problems(questions if repeat else 1, Random(repeat), held_out=False)
        for name, way in ways.items():
            set_seed(repeat)
            began = time.perf_counter()
            tokens[name].append(way(rows))
            seconds[name].append(time.perf_counter() - began)
    table = Table(
        "", "Seconds", "Tokens", f"Time a token, over {OURS}'s", caption=f"Medians of {repeats} batches, and the range."
    )
    for name in ways:
        # By the token, since the ways draw other replies and may cut a long one short elsewhere.
        ratios = (np.divide(seconds[name], tokens[name]) / np.divide(seconds[OURS], tokens[OURS]))[1:].tolist()
        ratio = f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        table.add_row(name, f"{median(seconds[name][1:]):.1f}", f"{median(tokens[name][1:]):.0f}", ratio)
    Console().print(table)


def _roll(roller: Roller, settings: PolicySettings, rows: Sequence[Row]) -> int:
    groups = roller.roll(rows, settings.group_size, settings.temperature)
    return sum(rollout.thought_tokens + rollout.reply_tokens for group in groups for rollout in group.rollouts)


@torch.inference_mode()
def _generate(network: Network, settings: PolicySettings, rows: Sequence[Row]) -> int:
    chat, model = network.chat, network.language_model
    histories = ([turn.as_message() for turn in asked(row)] for row in rows)
    prompts = [
        torch.tensor(dialogues.prompt_for(chat, network.capacity, *each).tokens)
        for each in zip(rows, histories, strict=True)
    ]
    padded = partial(torch.nn.utils.rnn.pad_sequence, batch_first=True, padding_side="left")
    inputs = padded(prompts).to(model.device)
    output = model.generate(
        input_ids=inputs,
        attention_mask=padded([torch.ones_like(prompt) for prompt in prompts]).to(model.device),
        do_sample=True,
        temperature=settings.temperature,
        top_k=None,
        top_p=None,
        num_return_sequences=settings.group_size,
        max_new_tokens=settings.thought_tokens + settings.max_tokens,
        eos_token_id=list(chat.stops),
        pad_token_id=chat.end_of_reply,
    )
    return int((output[:, inputs.shape[1] :] != chat.end_of_reply).sum())
