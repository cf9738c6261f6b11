"""Codecs with random weights, for tests and benchmarks that download nothing."""

from typing import Any

import torch
from transformers import AutoConfig, AutoModel

from mindpace.codec.pretrained import Published, whole_clip


@torch.no_grad()
def random_model(kind: str, **settings: Any) -> Published:
    """A transformers "mimi" or "encodec", of the published size unless `settings` say otherwise.

    transformers starts codebooks at zero, norms at one and layer scales near zero, which would hide mistakes.
    """
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        model = AutoModel.from_config(AutoConfig.for_model(kind, **settings))  # type: ignore[no-untyped-call]
        for name, weight in model.state_dict().items():
            if name.endswith((".embed", ".embed_sum")):
                weight.normal_(std=0.1)
            elif name.endswith((".cluster_usage", ".scale")) or "layernorm" in name:
                weight.uniform_(0.5, 1.5)
            elif name.endswith(("q_proj.weight", "k_proj.weight", "v_proj.weight", "o_proj.weight")):
                weight.normal_(std=weight.shape[1] ** -0.5)
        # The last layer sets the level: about that of speech, where absolute tolerances mean what they should.
        codes = torch.randint(model.config.codebook_size, (1, model.config.num_quantizers, 2))
        level = whole_clip(model.eval(), codes).square().mean().sqrt()
        last = getattr(model.decoder, "decoder_seanet", model.decoder).layers[-1].conv
        for name, weight in last.named_parameters():
            if not name.endswith("original1"):  # Under weight norm, that one is only a direction.
                weight *= 0.1 / level
    return model.requires_grad_(False)
