"""The audio side of the model in torch. Training, the torch back end and the ONNX export all run this."""

import torch
from torch import Tensor, nn

from mindpace.audio import Samples
from mindpace.core.conversation import Frame
from mindpace.formulation.adapter import Adapter
from mindpace.formulation.checkpoint import Checkpoint
from mindpace.formulation.ears import Ears
from mindpace.formulation.encoder import Encoder, load_whisper


class EarNetwork(nn.Module):
    def __init__(self, encoder: Encoder, adapter: nn.Module, marks: tuple[Frame, Frame] | None = None) -> None:
        """The adapter takes a block's features and a state, and gives its frames and the next state."""
        super().__init__()
        self.encoder = encoder
        self.adapter = adapter
        self.marks = marks
        self.requires_grad_(False).eval()

    def forward(self, audio: Tensor, state: Tensor | None) -> tuple[Tensor, Tensor | None]:
        vectors, after = self.adapter(self.encoder(audio), state)
        return vectors, after

    def served(self) -> Ears:
        @torch.inference_mode()
        def encode(block: Samples, state: Tensor | None) -> tuple[Samples, Tensor | None]:
            vectors, after = self(torch.as_tensor(block, device=self.encoder.log_mel.waves.device), state)
            return vectors.cpu().numpy(), after

        return Ears(encode, self.marks)


def whisper_ears(checkpoint: Checkpoint, embedding: int) -> EarNetwork:
    """As the checkpoint describes them, with an adapter that has learnt nothing yet."""
    design = checkpoint.description.ears
    assert design
    encoder = load_whisper(checkpoint.fetch_encoder(), design.encoder, design.layers)
    return EarNetwork(encoder, Adapter(encoder.width, design.width, embedding))
