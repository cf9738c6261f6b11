"""Writes a checkpoint as an ordinary transformers model, with its LoRA folded in."""

import tempfile
from pathlib import Path

from safetensors import SafetensorError
from transformers import AutoTokenizer

from mindpace import atomic
from mindpace.errors import MindpaceError
from mindpace.formulation.checkpoint import Checkpoint
from mindpace.formulation.markup import HOW_TO_CALL
from mindpace.formulation.network import Network
from mindpace.formulation.torch_model import DTYPES, loading

TOOLS_TEMPLATE = Path(__file__).with_name("tools.jinja")


def merge(checkpoint: Checkpoint, out: Path, precision: str = "fp32") -> bool:
    """`out` appears complete or not at all. Returns whether the model in it has ears of its own."""
    try:
        if out.exists() and (not out.is_dir() or any(out.iterdir())):
            raise MindpaceError(f"{out} already exists and is not an empty folder: give a new one")
        target = out.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=atomic.SCRATCH, dir=target.parent) as scratch:
            folder = Path(scratch) / "model"
            hears = _save(checkpoint, precision, folder)
            folder.replace(target)
    except (OSError, SafetensorError) as error:
        raise MindpaceError(f"cannot write {out}: {getattr(error, 'strerror', None) or error}") from error
    return hears


def _save(checkpoint: Checkpoint, precision: str, folder: Path) -> bool:
    with loading(checkpoint):
        network = Network(checkpoint, DTYPES[precision], deaf=True)
        tokenizer = AutoTokenizer.from_pretrained(network.source)
        audio_settings = {file.name: file.read_bytes() for file in network.source.glob("*processor_config.json")}
    trained, whole = network.description.lora is not None, network.merged_whole()
    hears = whole is not network.language_model
    # It has learnt our way of writing tools. But a model with ears of its own needs its template to place the sound.
    if trained and not hears:
        preamble = TOOLS_TEMPLATE.read_text().replace("HOW_TO_CALL", HOW_TO_CALL)
        tokenizer.chat_template = preamble + tokenizer.get_chat_template()
    whole.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    for name, content in audio_settings.items():
        (folder / name).write_bytes(content)
    return hears
