"""Qwen2-Audio and Qwen2.5-Omni's thinker, taken apart into a language model and ears."""

from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from mindpace.core.conversation import Frame
from mindpace.errors import MindpaceError
from mindpace.formulation.chat import ChatFormat
from mindpace.formulation.ear_network import EarNetwork
from mindpace.formulation.encoder import Encoder

KINDS = ("qwen2_audio", "qwen2_5_omni", "qwen2_5_omni_thinker")
MARKS = ("<|audio_bos|>", "<|audio_eos|>")


class OmniEncoder(Encoder):
    """Omni's tower attends within 2 s by itself. It ends in its projector, whose input is taken here."""

    def encode(self, levels: Tensor) -> Tensor:
        features: list[Tensor] = []
        with (
            self.tower.ln_post.register_forward_hook(lambda _, __, output: features.append(output)),
            torch.autocast(levels.device.type, torch.bfloat16, enabled=levels.dtype == torch.bfloat16),
        ):
            self.tower(levels[0], feature_lens=torch.tensor([levels.shape[-1]], device=levels.device))
        return features[0]


class Projector(nn.Module):
    """Their adapter: a frame for each feature, so at 25 Hz."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.linear = linear.float()

    def forward(self, features: Tensor, state: None) -> tuple[Tensor, None]:
        return self.linear(features), state


def load(kind: str, source: Path, chat: ChatFormat, options: dict[str, Any]) -> tuple[Any, Any, EarNetwork]:
    """The whole model, and its two parts, which share its weights."""
    whole: Any
    if kind == "qwen2_audio":
        whole = transformers.Qwen2AudioForConditionalGeneration.from_pretrained(source, **options)
        encoder, linear = Encoder(whole.model.audio_tower), whole.model.multi_modal_projector.linear
    else:
        whole = transformers.Qwen2_5OmniThinkerForConditionalGeneration.from_pretrained(source, **options)
        encoder, linear = OmniEncoder(whole.model.audio_tower), whole.model.audio_tower.proj
    with torch.device("meta"):
        text: Any = transformers.Qwen2ForCausalLM(whole.config.text_config)
    text.model, text.lm_head = whole.model.language_model, whole.lm_head
    tokens = [chat.tokenizer.token_to_id(mark) for mark in MARKS]
    if None in tokens:
        raise MindpaceError(f"the tokenizer in {source} lacks {' or '.join(MARKS)}")
    start, end = map(Frame, whole.get_input_embeddings().weight[tokens].detach().float().numpy())
    return whole, text.eval(), EarNetwork(encoder, Projector(linear), (start, end))
