"""Without a GPU, the kernels run in Triton's interpreter. With one, the same tests run on it."""

import os

import pytest
import torch

if torch.cuda.is_available():
    torch.backends.cudnn.allow_tf32 = False  # EnCodec's LSTM would not reach fp32's tolerance.
else:
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads this when it is first imported.


@pytest.fixture(scope="session")
def device():
    from mindpace.codec.tensor_codec import triton_device

    return triton_device()
