"""The audio language model in torch. Training, the torch back end and the exports all use this one definition."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from peft import LoraConfig, get_peft_model
from torch import Tensor, nn
from transformers import AutoConfig, AutoModelForCausalLM

from mindpace import checkpoints
from mindpace.core.conversation import Frame, Token
from mindpace.errors import MindpaceError
from mindpace.formulation import qwen_audio
from mindpace.formulation.chat import ChatFormat, read_template
from mindpace.formulation.checkpoint import KIND, VERSION, Checkpoint, EarDesign, Lora
from mindpace.formulation.ear_network import EarNetwork, whisper_ears
from mindpace.formulation.language_model import CAPACITY, Mask

ADAPTER = "ears.adapter."  # How the names of its tensors start.


class Network(nn.Module):
    def __init__(
        self, checkpoint: Checkpoint, dtype: torch.dtype = torch.float32, attention: str = "sdpa", *, deaf: bool = False
    ) -> None:
        """The pretrained weights are frozen. What training added can be trained further.

        A `deaf` one lacks the ears that training added, and so needs no encoder.
        """
        super().__init__()
        self.description = checkpoint.description
        self.source = checkpoint.fetch_base()
        self.chat = ChatFormat.load(self.source, read_template(self.source))
        self.language_model: Any
        self.ears: EarNetwork | None
        options = {"dtype": dtype, "attn_implementation": attention, "use_safetensors": True}
        if (kind := AutoConfig.from_pretrained(self.source).model_type) in qwen_audio.KINDS:
            whole, self.language_model, self.ears = qwen_audio.load(kind, self.source, self.chat, options)
        else:
            whole = self.language_model = AutoModelForCausalLM.from_pretrained(self.source, **options)
            self.ears = None
        self._whole = (whole.requires_grad_(False),)  # In a tuple, so that its weights are not listed twice.
        self.capacity: int = min(CAPACITY, self.language_model.config.max_position_embeddings)
        if self.description.lora:
            self.add_lora(self.description.lora)
        if deaf := deaf and self.ears is None:
            self.description = self.description.model_copy(update={"ears": None})
        if self.description.ears:
            self.add_ears(self.description.ears)
        if checkpoint.folder:
            self._restore(checkpoint.folder, deaf)

    def add_lora(self, lora: Lora) -> None:
        layers = "|".join(map(str, range(lora.first_layer, self.language_model.config.num_hidden_layers)))
        if not layers:
            raise MindpaceError(f"{self.description.base} has no layer {lora.first_layer} for LoRA to start at")
        config = LoraConfig(r=lora.rank, lora_alpha=lora.alpha, target_modules=rf".*\.layers\.({layers})\..*_proj")
        self.language_model = get_peft_model(self.language_model, config)
        self.description = self.description.model_copy(update={"lora": lora})

    def add_ears(self, design: EarDesign) -> None:
        """They start frozen, and a recipe that trains them says so."""
        self.description = self.description.model_copy(update={"ears": design})
        if self.ears is None:
            table = self.language_model.get_input_embeddings().weight
            self.ears = whisper_ears(Checkpoint(self.description), table.shape[1]).to(table.device)

    def untouched(self) -> AbstractContextManager[None]:
        """Within this, it is the pretrained model."""
        return self.language_model.disable_adapter() if self.description.lora else nullcontext()

    def merged(self) -> Any:
        """The transformers model, with LoRA folded into its weights for good."""
        if self.description.lora:
            self.language_model = self.language_model.merge_and_unload()
            self.description = self.description.model_copy(update={"lora": None})
        return self.language_model

    def merged_whole(self) -> Any:
        """As `merged`, but a model that was pretrained with ears comes with them, in its published architecture."""
        return self._whole[0].to(self.merged().dtype)

    def forward(
        self,
        tokens: Sequence[Token],
        positions: Sequence[int],
        visible: Mask,
        wanted: Sequence[int],
        past: Any = None,
        head: bool = True,
    ) -> Tensor:
        """As `Memory.forward`. `past` is a transformers cache that holds the earlier slots, if there are any.

        Without its `head`, it gives the last layer's states in place of logits.
        """
        inputs = self._embed(tokens)
        hidden = torch.as_tensor(~visible, device=inputs.device)
        kept = torch.as_tensor(wanted, dtype=torch.long, device=inputs.device)
        given = {
            "inputs_embeds": inputs[None],
            "position_ids": torch.as_tensor([positions], device=inputs.device),
            "attention_mask": inputs.new_zeros(hidden.shape).masked_fill(hidden, -torch.inf)[None, None],
            "cache": past,
            "use_cache": past is not None,
        }
        if head:
            return cast(Tensor, self.language_model(**given, logits_to_keep=kept).logits[0].float())
        return cast(Tensor, self.language_model.get_decoder()(**given).last_hidden_state[0, kept])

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
        lora = {name: weight for name, weight in self.named_parameters() if ".lora_" in name}
        return lora | (self.ears.adapter.state_dict(prefix=ADAPTER) if self.ears and self.description.ears else {})

    def _restore(self, folder: Path, deaf: bool) -> None:
        _, stored = checkpoints.load(folder, KIND, VERSION)
        stored = {name: array for name, array in stored.items() if not (deaf and name.startswith(ADAPTER))}
        shapes = {name: tuple(weight.shape) for name, weight in self._added().items()}
        if shapes != {name: array.shape for name, array in stored.items()}:
            raise MindpaceError(f"the weights in {folder} belong to another model than {self.description.base}")
        self.load_state_dict({name: torch.from_numpy(array) for name, array in stored.items()}, strict=False)
