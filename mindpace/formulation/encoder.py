"""The frozen audio encoder: a block of sound to features at 25 Hz."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoConfig, WhisperFeatureExtractor, WhisperModel

from mindpace.errors import MindpaceError


class LogMel(nn.Module):
    """Whisper's input. The Fourier transform is a convolution, which ONNX Runtime runs quickly."""

    waves: Tensor
    bands: Tensor

    def __init__(self, bands: int) -> None:
        super().__init__()
        whisper = WhisperFeatureExtractor(feature_size=bands)  # type: ignore[no-untyped-call]
        self.hop, self.width = whisper.hop_length, whisper.n_fft
        waves = torch.fft.rfft(torch.diag(torch.hann_window(self.width)))
        self.register_buffer("waves", torch.cat([waves.real, waves.imag], dim=1).T[:, None].contiguous(), False)
        self.register_buffer("bands", torch.from_numpy(whisper.mel_filters).float().T.repeat(1, 2), False)

    def forward(self, audio: Tensor) -> Tensor:
        """[samples] -> [1, bands, samples / hop]"""
        padded = functional.pad(audio[None, None], (self.width // 2, self.width // 2 - 1), "reflect")
        levels = (self.bands @ functional.conv1d(padded, self.waves, stride=self.hop).square()).clamp(1e-10).log10()
        return torch.maximum(levels, levels.max() - 8) / 4 + 1


class Encoder(nn.Module):
    """Whisper's encoder, or Qwen2-Audio's, on as many positions as the block has instead of 30 s."""

    def __init__(self, tower: Any) -> None:
        super().__init__()
        self.tower: Any = tower.requires_grad_(False)
        self.log_mel = LogMel(tower.config.num_mel_bins)
        self.width: int = tower.config.d_model

    def forward(self, audio: Tensor) -> Tensor:
        """[samples] -> [samples / 640, width]"""
        return self.encode(self.log_mel(audio).to(self.tower.conv1.weight.dtype)).float()

    def encode(self, levels: Tensor) -> Tensor:
        tower = self.tower
        hidden = functional.gelu(tower.conv2(functional.gelu(tower.conv1(levels)))).transpose(1, 2)
        hidden = hidden + tower.embed_positions.weight[: hidden.shape[1]]
        for layer in tower.layers:
            hidden = layer(hidden, None)
        features: Tensor = tower.layer_norm(hidden.reshape(-1, 2, self.width).mean(dim=1))
        return features


def load_whisper(source: Path, name: str, layers: int | None) -> Encoder:
    if not (source / "config.json").is_file() or AutoConfig.from_pretrained(source).model_type != "whisper":
        raise MindpaceError(f"the audio encoder {name!r} is not a Whisper model in transformers' format")
    tower = WhisperModel.from_pretrained(source, dtype=torch.float32, attn_implementation="eager").encoder
    tower.layers = tower.layers[:layers]
    return Encoder(tower)
