"""Small random codecs with awkward sizes."""

import torch

from mindpace.codec.random_weights import random_model


def tiny_mimi(**settings):
    """Frames of 12 samples, 5 codebooks of 16, latents of 20, and a window of 7 steps (3.5 frames)."""
    sizes = {
        "hidden_size": 36,
        "upsample_groups": 36,
        "num_filters": 5,
        "upsampling_ratios": [3, 2],
        "num_residual_layers": 2,
        "codebook_size": 16,
        "codebook_dim": 10,
        "vector_quantization_hidden_dimension": 10,
        "num_quantizers": 5,
        "num_hidden_layers": 2,
        "intermediate_size": 50,
        "num_attention_heads": 3,
        "num_key_value_heads": 3,
        "sliding_window": 7,
    }
    return random_model("mimi", **sizes | settings)


def tiny_encodec(**settings):
    """Frames of 6 samples, 5 codebooks of 16, and latents of 10."""
    sizes = {
        "hidden_size": 10,
        "num_filters": 5,
        "upsampling_ratios": [3, 2],
        "codebook_size": 16,
        "target_bandwidths": [80.0],
    }
    return random_model("encodec", **sizes | settings)


def save_tiny_mimi(folder, **settings):
    tiny_mimi(**settings).save_pretrained(folder)
    return str(folder)


def streamed(codec, codes, chunks):
    state = codec.init_state(len(codes))
    return torch.cat([codec.decode(chunk, state)[0].cpu() for chunk in codes.split(chunks, dim=2)], dim=2)


def arrays_of(state, slot):
    """Copies of all that one slot remembers."""
    return [torch.as_tensor(memory[slot]).clone() for memory in (state.position, *state.tails, *state.rings)]
