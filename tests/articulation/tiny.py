"""A small voice with random weights."""

import numpy as np
import torch

from mindpace import checkpoints
from mindpace.articulation.design import KIND, VERSION, Design, Shape
from mindpace.articulation.network import Network
from tests.codec.tiny import save_tiny_mimi

SHAPE = Shape(prosody_width=12, prosody_blocks=2, phoneme_width=10, phoneme_blocks=2, frame_width=14, frame_blocks=2)
DESIGN = Design(
    shape=SHAPE,
    symbols=" ,.abdefiklmnpstuvwzðɒəɪɹˈː",
    speakers=["high", "low"],
    pitches=[7.7, 6.7],
    energies=[-18, -30],
    language="en",
    codec="mimi",
    latent_width=20,
    spreads=(0.7, 0.2),
)


@torch.no_grad()
def random_network():
    torch.manual_seed(0)
    network = Network(DESIGN)
    for name, weight in network.named_parameters():
        if name.endswith("down.weight"):  # These start at zero, which would hide every block.
            weight.normal_(std=0.3)
    return network.eval()


def save_codec(folder):
    """A random Mimi with the real one's frames."""
    return save_tiny_mimi(folder, upsampling_ratios=[8, 6, 5, 4], num_filters=2, num_residual_layers=1)


def save_voice(folder, codec):
    arrays = {name: tensor.numpy().astype(np.float16) for name, tensor in random_network().state_dict().items()}
    checkpoints.save(folder, KIND, VERSION, DESIGN.model_dump() | {"codec": codec}, arrays)
    return folder
