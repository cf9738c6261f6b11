"""Rounds a weight matrix to whole numbers with one scale per block, laid out for ONNX Runtime's MatMulNBits."""

import torch
from torch import Tensor
from torch.nn.functional import pad

BLOCK = 64  # The activations are rounded to int8 in the same blocks. Smaller ones slow the kernels down.
CHUNK = 1024  # Blocks that are worked on at once, so that their float32 copies stay in the processor's cache.
# Where a block's largest weight may land, in steps from zero. With 16 levels it pays to clip it, for finer steps.
REACHES = {8: (128.0,), 4: (7.6, 8.0, 8.4, 8.8, 9.3)}


def quantise(weight: Tensor, bits: int) -> tuple[Tensor, Tensor]:
    """[rows, columns] -> bytes [rows, blocks, BLOCK * bits / 8] and float32 scales [rows, blocks]."""
    rows, columns = weight.shape
    blocks = pad(weight, (0, -columns % BLOCK)).reshape(-1, BLOCK)
    packed = torch.empty(len(blocks), BLOCK * bits // 8, dtype=torch.uint8)
    scales = torch.empty(len(blocks), 1)
    for start in range(0, len(blocks), CHUNK):
        chunk = slice(start, start + CHUNK)
        values = blocks[chunk].float()
        scales[chunk] = _best_scales(values, bits)
        levels = (_levels(values, scales[chunk], bits) + 2 ** (bits - 1)).to(torch.uint8)
        packed[chunk] = levels if bits == 8 else levels[:, 0::2] | levels[:, 1::2] << 4
    return packed.reshape(rows, -1, packed.shape[1]), scales.reshape(rows, -1)


def _best_scales(values: Tensor, bits: int) -> Tensor:
    """Of the candidates, the scale with the least squared error."""
    low, high = values.amin(1, keepdim=True), values.amax(1, keepdim=True)
    # There is one more negative level than positive ones, so the largest weight is given that side.
    largest = torch.where(high > -low, high, low)
    candidates = torch.stack([torch.where(largest == 0, 1, largest / -reach) for reach in REACHES[bits]])
    if len(candidates) == 1:
        return candidates[0]
    errors = [(_levels(values, scale, bits).mul_(scale).sub_(values)).square_().sum(1, True) for scale in candidates]
    return candidates.gather(0, torch.stack(errors).min(0, keepdim=True).indices)[0]


def _levels(values: Tensor, scales: Tensor, bits: int) -> Tensor:
    half = 2 ** (bits - 1)
    return (values / scales).round_().clamp_(-half, half - 1)
