"""Uses bf16 only where the hardware has it. Emulated on an AVX2 processor, it is eight times slower than fp32."""

import torch

from mindpace.training.settings import LoopSettings


def quickest_dtype(device: str) -> torch.dtype:
    if device != "cpu":
        return torch.bfloat16
    has = torch.cpu.get_capabilities()
    return torch.bfloat16 if has.get("avx512_bf16") or has.get("bf16") else torch.float32  # The second is ARM's.


def dtype_for(settings: LoopSettings, device: str) -> torch.dtype:
    return quickest_dtype(device) if settings.precision == "bf16" else torch.float32


def autocast(device: str, dtype: torch.dtype) -> torch.autocast:
    return torch.autocast(device, torch.bfloat16, enabled=dtype == torch.bfloat16)
