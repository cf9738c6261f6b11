"""Mimi and EnCodec as transformers holds them, and their weights rearranged for the streaming decoder."""

import json
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from transformers import AutoModel

from mindpace.codec.interface import REPOSITORIES
from mindpace.codec.network import (
    Affine,
    Block,
    Conv,
    Decoder,
    Layer,
    Recurrent,
    Residual,
    Transformer,
    TransposedConv,
    Upsample,
)
from mindpace.codec.rvq import ResidualQuantiser
from mindpace.errors import MindpaceError

Published = Any  # A transformers model, or a part of one.

# The settings that the streaming decoder reproduces.
CAUSAL_MONO: dict[str, list[Any]] = {"use_causal_conv": [True], "audio_channels": [1], "trim_right_ratio": [1]}
SUPPORTED: dict[str, dict[str, list[Any]]] = {
    "mimi": {**CAUSAL_MONO, "pad_mode": ["constant"], "hidden_act": ["gelu"], "attention_bias": [False]},
    "encodec": {
        **CAUSAL_MONO,
        "pad_mode": ["constant", "reflect"],
        "norm_type": ["weight_norm"],
        "normalize": [False],
        "chunk_length_s": [None],
    },
}


def read(name: str) -> Published:
    """The transformers model, with its encoder."""
    from mindpace.models import fetch  # Late, so that a model built in memory needs only torch and transformers.

    folder = fetch(REPOSITORIES.get(name, name), ["config.json", "*.safetensors"])
    try:
        if (kind := json.loads((folder / "config.json").read_bytes()).get("model_type")) not in SUPPORTED:
            raise MindpaceError(f"codec {name!r} is a {kind} model, not Mimi or EnCodec")
        model, report = AutoModel.from_pretrained(
            folder, use_safetensors=True, dtype=torch.float32, output_loading_info=True
        )
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise MindpaceError(f"codec {name!r} could not be read: {str(error).strip().splitlines()[0]}") from error
    if missing := sorted(report["missing_keys"]):
        raise MindpaceError(f"codec {name!r} lacks {len(missing)} of its weights, such as {missing[0]}")
    return model.requires_grad_(False)


@torch.no_grad()
def latents(model: Published, audio: Tensor) -> Tensor:
    """Audio [batch, samples] -> what the codebooks quantise, [batch, frames, latent width]."""
    encoded = model.encoder(audio[:, None])
    if model.config.model_type == "mimi":
        encoded = torch.cat([chain.input_proj(encoded.latents) for chain in _mimi_chains(model)], dim=1)
    return torch.transpose(encoded, 1, 2)


@torch.no_grad()
def whole_clip(model: Published, codes: Tensor) -> Tensor:
    """transformers' own decoding, which streaming must equal: [batch, codebooks, frames] -> [batch, 1, samples]."""
    arguments = (codes,) if model.config.model_type == "mimi" else (codes[None], [None])
    audio: Tensor = model.decode(*arguments).audio_values
    return audio


@torch.no_grad()
def streaming_decoder(model: Published) -> Decoder:
    config = model.config
    for setting, allowed in SUPPORTED[config.model_type].items():
        if (value := getattr(config, setting)) not in allowed:
            raise MindpaceError(f"a {config.model_type} codec with {setting} = {value!r} cannot be streamed")
    return (_mimi(model) if config.model_type == "mimi" else _encodec(model)).requires_grad_(False).eval()


def _mimi(model: Published) -> Decoder:
    config, decoder, chains = model.config, model.decoder, _mimi_chains(model)
    plain_attention = config.num_key_value_heads == config.num_attention_heads
    plain_attention &= config.rope_parameters["rope_type"] == "default"
    if not plain_attention or config.upsample_groups != config.hidden_size or chains[0].output_proj is None:
        raise MindpaceError("this Mimi's attention, upsampling or quantiser is of another kind than kyutai/mimi's")
    stride, transformer = config.latent_stride, decoder.decoder_transformer
    blocks = [_block(layer, config.norm_eps) for layer in transformer.layers]
    layers = [
        Upsample(decoder.upsample.conv.weight.reshape(-1, 2, stride).permute(1, 2, 0)),
        Transformer(blocks, config.num_attention_heads, transformer.rotary_emb.inv_freq, config.sliding_window, stride),
        *_seanet(decoder.decoder_seanet),
    ]
    projection = Affine(torch.cat([chain.output_proj.weight[:, :, 0] for chain in chains], dim=1))
    return Decoder(_quantiser(chains), projection, layers, config.sampling_rate)


def _encodec(model: Published) -> Decoder:
    projection = Affine(torch.eye(model.config.codebook_dim))
    return Decoder(_quantiser([model.quantizer]), projection, _seanet(model.decoder), model.config.sampling_rate)


def _mimi_chains(model: Published) -> list[Published]:
    return [model.quantizer.semantic_residual_vector_quantizer, model.quantizer.acoustic_residual_vector_quantizer]


def _quantiser(chains: list[Published]) -> ResidualQuantiser:
    entries = torch.stack([layer.codebook.embed for chain in chains for layer in chain.layers])
    return ResidualQuantiser(entries, tuple(len(chain.layers) for chain in chains))


def _block(layer: Published, norm_eps: float) -> Block:
    attention, mlp = layer.self_attn, layer.mlp
    qkv = torch.cat([attention.q_proj.weight * attention.scaling, attention.k_proj.weight, attention.v_proj.weight])
    return Block(
        _after_norm(qkv, layer.input_layernorm),
        Affine(layer.self_attn_layer_scale.scale[:, None] * attention.o_proj.weight),
        _after_norm(mlp.fc1.weight, layer.post_attention_layernorm),
        Affine(layer.mlp_layer_scale.scale[:, None] * mlp.fc2.weight),
        norm_eps,
    )


def _after_norm(weight: Tensor, norm: nn.LayerNorm) -> Affine:
    return Affine(weight * norm.weight, weight @ norm.bias)


def _seanet(seanet: Published) -> list[Layer]:
    """The convolutional stack of both codecs. An ELU between two layers joins the earlier one."""
    layers: list[Layer] = []
    for part in seanet.layers:
        if isinstance(part, nn.ELU):
            layers[-1].elu = True
        elif hasattr(part, "lstm"):
            layers.append(Recurrent(part.lstm))
        elif hasattr(part, "block"):
            shortcut = None if isinstance(part.shortcut, nn.Identity) else _taps(part.shortcut.conv)
            layers.append(Residual(_conv(part.block[1], elu_before=True), _taps(part.block[3].conv), shortcut))
        elif isinstance(part.conv, nn.ConvTranspose1d):
            layers.append(_transposed(part.conv))
        else:
            layers.append(_conv(part, elu_before=False))
    return layers


def _taps(conv: Published) -> Affine:
    return Affine(conv.weight.transpose(1, 2).flatten(1), conv.bias.detach())


def _conv(part: Published, elu_before: bool) -> Conv:
    return Conv(_taps(part.conv), part.conv.in_channels, part.conv.dilation[0], elu_before, part.pad_mode == "reflect")


def _transposed(conv: Published) -> TransposedConv:
    """[inputs, outputs, 2 * stride] becomes [stride * outputs, 2 * inputs], with the earlier step's half first."""
    (stride,) = conv.stride
    halves = conv.weight.unflatten(2, (2, stride)).flip(2).permute(3, 1, 2, 0)
    return TransposedConv(Affine(halves.reshape(stride * conv.out_channels, -1), conv.bias.repeat(stride)), stride)
