"""Finds which inputs of each linear layer are large, so that int4 can spend its precision on their weights."""

from typing import Any

import torch
from torch import Tensor, nn

from mindpace.formulation.chat import ChatFormat

# Model-written. The large inputs are much the same in any text, so a little of each kind is enough.
SAMPLE = [
    ("system", "You answer the telephone for a small hotel. Be polite, and keep it short."),
    ("user", "Hi, um, could you tell me when breakfast starts on Sunday, and whether it's included?"),
    ("assistant", "Of course! It is served from 7:30 until ten in the garden room, and it comes with every booking."),
    ("user", "Why does the sea look blue? My daughter keeps asking."),
    ("assistant", "Water absorbs red light more than blue, so the light that comes back out is mostly blue."),
    ("user", "We are staying 6 nights at 85 euros, with 40 off. What do we owe?"),
    ("assistant", "The nights cost 6 * 85 = 510.\nThen 510 - 40 = 470.\nYou owe 470 euros."),
    ("user", "Please book a taxi to Lisbon airport for Maria Okafor."),
    ("assistant", '{"name": "book_taxi", "arguments": {"to": "Lisbon airport", "passenger": "Maria Okafor"}}'),
    ("user", "Thanks. I'm nervous about flying, to be honest."),
    ("assistant", "Many people are. Try breathing out slowly, bring some music, and tell the crew how you feel."),
]


@torch.inference_mode()
def input_sizes(model: Any, chat: ChatFormat) -> dict[nn.Module, Tensor]:
    """The mean magnitude of each input, for every linear layer of the decoder."""
    sizes = {}

    def record(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        sizes[layer] = inputs[0][0].float().abs().mean(0)

    joints = chat.joints([role for role, _ in SAMPLE])
    tokens = [token for joint, (_, text) in zip(joints, SAMPLE, strict=False) for token in joint + chat.encode(text)]
    decoder = model.get_decoder()
    hooks = [layer.register_forward_pre_hook(record) for layer in decoder.modules() if isinstance(layer, nn.Linear)]
    decoder(torch.tensor([tokens]), use_cache=False)
    for hook in hooks:
        hook.remove()
    return sizes
