"""Random audio models, small enough to make in a test."""

import numpy as np
import torch
import transformers

from mindpace.formulation.checkpoint import EarDesign, find
from mindpace.formulation.network import Network
from mindpace.formulation.qwen_audio import MARKS
from tests.formulation.tiny_models import random_model

TOWER = {"d_model": 16, "encoder_layers": 2, "encoder_attention_heads": 2, "encoder_ffn_dim": 32}
ROOMY = {"max_position_embeddings": 2048}


def hiss(seconds, seed=0):
    return np.random.default_rng(seed).normal(0, 0.1, round(seconds * 16_000)).astype(np.float32)


def random_whisper(folder):
    """Its full window is one block."""
    decoder = {"decoder_layers": 1, "decoder_attention_heads": 2, "decoder_ffn_dim": 8}
    torch.manual_seed(0)
    config = transformers.WhisperConfig(**TOWER, **decoder, max_source_positions=100, init_std=0.2)
    transformers.WhisperModel(config).save_pretrained(folder)
    return folder


def with_random_ears(folder):
    network = Network(find(str(random_model(folder / "base", **ROOMY))))
    network.add_ears(EarDesign(encoder=str(random_whisper(folder / "whisper")), width=16))
    for tensor in network.ears.adapter.state_dict().values():
        tensor += 0.2 * torch.randn_like(tensor)
    network.save(folder / "hearing")
    return folder / "hearing"


def random_qwen(folder, kind):
    """Saved as the real one is published: Omni's thinker inside the whole model."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(random_model(folder.with_name("text")))
    tokenizer.add_tokens([*MARKS, "<|AUDIO|>"], special_tokens=True)
    start, end, audio = tokenizer.convert_tokens_to_ids([*MARKS, "<|AUDIO|>"])
    text = {"vocab_size": len(tokenizer), "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, **ROOMY}
    text |= {"num_attention_heads": 2, "num_key_value_heads": 1, "initializer_range": 0.2}
    torch.manual_seed(0)
    if kind == "qwen2_audio":
        tower = TOWER | {"max_source_positions": 100}
        config = transformers.Qwen2AudioConfig(audio_config=tower, text_config=text, audio_token_index=audio)
        model = transformers.Qwen2AudioForConditionalGeneration(config)
    else:
        rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 3, 3]}
        vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 32}
        thinker = {
            "audio_config": TOWER | {"output_dim": 32},
            "vision_config": vision,
            "text_config": text | {"rope_parameters": rope},
            "audio_token_index": audio,
            "audio_start_token_id": start,
            "audio_end_token_id": end,
            "vision_start_token_id": -1,
        }
        config = transformers.Qwen2_5OmniConfig(thinker_config=thinker, enable_audio_output=False)
        model = transformers.Qwen2_5OmniForConditionalGeneration(config)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
