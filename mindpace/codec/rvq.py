"""Residual vector quantisation."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class ResidualQuantiser(nn.Module):
    """Chains of codebooks, each chain on its own slice of the latent. A codebook takes what the last one left.

    `entries` is [codebooks, size, width], and `chains` counts the codebooks in each chain: Mimi has a semantic
    chain of 1 and an acoustic one of 31, EnCodec a single chain.
    """

    def __init__(self, entries: Tensor, chains: tuple[int, ...]) -> None:
        super().__init__()
        self.entries = nn.Buffer(entries)
        # The nearest entry is the one with the largest x.e - |e|^2 / 2.
        self.offsets = nn.Buffer(entries.square().sum(-1) / -2)
        self.chains = chains

    def forward(self, latents: Tensor, codebooks: int | None = None) -> Tensor:
        """Latents [batch, frames, chains * width] -> codes [batch, codebooks, frames]."""
        codes: list[Tensor] = []
        for length, residual in zip(self.chains, latents.chunk(len(self.chains), dim=2), strict=True):
            for level in range(len(self.entries))[len(codes) : codebooks][:length]:
                entries = self.entries[level]
                codes.append(functional.linear(residual, entries, self.offsets[level]).argmax(2))
                residual = residual - functional.embedding(codes[-1], entries)
        return torch.stack(codes, dim=1)
