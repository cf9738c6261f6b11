"""The audio language model in torch. Training, the torch back end and the exports all use this one definition."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
from peft import LoraConfig, get_peft_model
from torch import Tensor, nn
from transformers import AutoModelForCausalLM

from mindpace import checkpoints
from mindpace.core.conversation import Frame, Token
from mindpace.errors import MindpaceError
from mindpace.formulation.chat import ChatFormat, read_template
from mindpace.formulation.checkpoint import KIND, VERSION, Checkpoint, Lora
from mindpace.formulation.language_model import CAPACITY, Mask


class Network(nn.Module):
    def __init__(self, checkpoint: Checkpoint, dtype: torch.dtype = torch.float32, attention: str = "sdpa") -> None:
        """The pretrained weights are frozen. What training added can be trained further."""
        super().__init__()
        self.description = checkpoint.description
        self.source = checkpoint.fetch_base()
        self.chat = ChatFormat.load(self.source, read_template(self.source))
        self.language_model: Any = AutoModelForCausalLM.from_pretrained(
            self.source, dtype=dtype, attn_implementation=attention, use_safetensors=True
        ).requires_grad_(False)
        self.capacity: int = min(CAPACITY, self.language_model.config.max_position_embeddings)
        if self.description.lora:
            self.add_lora(self.description.lora)
        if checkpoint.folder:
            self._restore(checkpoint.folder)

    def add_lora(self, lora: Lora) -> None:
        layers = "|".join(map(str, range(lora.first_layer, self.language_model.config.num_hidden_layers)))
        if not layers:
            raise MindpaceError(f"{self.description.base} has no layer {lora.first_layer} for LoRA to start at")
        config = LoraConfig(r=lora.rank, lora_alpha=lora.alpha, target_modules=rf".*\.layers\.({layers})\..*_proj")
        self.language_model = get_peft_model(self.language_model, config)
        self.description = self.description.model_copy(update={"lora": lora})

    def untouched(self) -> AbstractContextManager[None]:
        """Within this, it is the pretrained model."""
        return self.language_model.disable_adapter() if self.description.lora else nullcontext()

    def merged(self) -> Any:
        """The transformers model, with LoRA folded into its weights for good."""
        if self.description.lora:
            self.language_model = self.language_model.merge_and_unload()
            self.description = self.description.model_copy(update={"lora": None})
        return self.language_model

    def forward(
        self, tokens: Sequence[Token], positions: Sequence[int], visible: Mask, wanted: Sequence[int], past: Any = None
    ) -> Tensor:
        """As `Memory.forward`. `past` is a transformers cache that holds the earlier slots, if there are any."""
        inputs = self._embed(tokens)
        hidden = torch.as_tensor(~visible, device=inputs.device)
        output = self.language_model(
            inputs_embeds=inputs[None],
            position_ids=torch.as_tensor([positions], device=inputs.device),
            attention_mask=inputs.new_zeros(hidden.shape).masked_fill(hidden, -torch.inf)[None, None],
            logits_to_keep=torch.as_tensor(wanted, dtype=torch.long, device=inputs.device),
            past_key_values=past,
            use_cache=past is not None,
        )
        logits: Tensor = output.logits[0].float()
        return logits

    def save(self, folder: Path) -> None:
        tensors = {name: weight.detach().cpu().numpy().astype(np.float16) for name, weight in self._added().items()}
        checkpoints.save(folder, KIND, VERSION, self.description.model_dump(mode="json"), tensors)

    def _embed(self, tokens: Sequence[Token]) -> Tensor:
        table = self.language_model.get_input_embeddings()
        ids = [0 if isinstance(token, Frame) else token for token in tokens]
        inputs: Tensor = table(torch.as_tensor(ids, device=table.weight.device))
        if frames := {at: torch.as_tensor(token.vector) for at, token in enumerate(tokens) if isinstance(token, Frame)}:
            inputs[list(frames)] = torch.stack(list(frames.values())).to(inputs)
        return inputs

    def _added(self) -> dict[str, Tensor]:
        return {name: weight for name, weight in self.named_parameters() if ".lora_" in name}

    def _restore(self, folder: Path) -> None:
        _, stored = checkpoints.load(folder, KIND, VERSION)
        shapes = {name: tuple(weight.shape) for name, weight in self._added().items()}
        if shapes != {name: array.shape for name, array in stored.items()}:
            raise MindpaceError(f"the weights in {folder} belong to another model than {self.description.base}")
        self.load_state_dict({name: torch.from_numpy(array) for name, array in stored.items()}, strict=False)
